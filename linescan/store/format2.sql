-- CRC-32 of the JSON, so that a changed byte is never taken for a finding. Format 1 had none.
ALTER TABLE events ADD COLUMN checksum INTEGER;

ALTER TABLE latest ADD COLUMN same_as TEXT;
CREATE INDEX by_first_sighting ON latest (same_as) WHERE same_as IS NOT NULL;
CREATE INDEX gaps ON latest (camera, stream, restart, stop) WHERE type = 'gap';

-- Pieces in the order in which they went by, which no clock can upset, and their lines.
CREATE TABLE pieces (number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, camera TEXT NOT NULL);
CREATE TABLE stretches (id TEXT NOT NULL, camera TEXT, stream TEXT, start INTEGER, stop INTEGER);
CREATE INDEX stretches_by_piece ON stretches (id);
CREATE INDEX stretches_by_line ON stretches (camera, stream, stop);

-- The later pieces that an event reaches into.
CREATE TABLE crossings (id TEXT NOT NULL, piece TEXT);
CREATE INDEX crossings_by_event ON crossings (id);
CREATE INDEX crossings_by_piece ON crossings (piece);

-- Where lines lay, and which were idle. `seq` is how far the log had got, for retention.
CREATE TABLE legs (
    camera TEXT,
    stream TEXT,
    restart INTEGER,
    kind TEXT,
    start INTEGER,
    stop INTEGER,
    start_mm REAL,
    stop_mm REAL,
    seq INTEGER,
    PRIMARY KEY (camera, stream, restart, kind, start)
);

-- Pieces that have ended or changed, and whose verdict is still being made.
CREATE TABLE unjudged (id TEXT PRIMARY KEY, json TEXT NOT NULL);

-- What a camera's pipeline needs to go on after a restart: notices that wait, and its last lines.
CREATE TABLE saved (camera TEXT, kind TEXT, content BLOB, checksum INTEGER, PRIMARY KEY (camera, kind));

-- The `seq` at which this store took the place of another.
CREATE TABLE replacements (seq INTEGER PRIMARY KEY);
