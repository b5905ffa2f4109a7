"""From blocks to defects."""
