"""Show that no fault lets a defect pass, and that sound pieces do. See docs/campaign.md."""
