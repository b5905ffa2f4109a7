-- The log.
CREATE TABLE events (seq INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL, json TEXT NOT NULL);

-- A narrow row for the last revision of each id, to search by.
CREATE TABLE latest (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    type TEXT NOT NULL,
    state TEXT NOT NULL,
    camera TEXT NOT NULL,
    stream TEXT NOT NULL,
    restart INTEGER NOT NULL,
    start INTEGER NOT NULL,
    stop INTEGER NOT NULL,
    piece TEXT,
    time TEXT,
    class TEXT,
    score REAL,
    position_m REAL, -- Chainage, or metres from the head.
    across_start REAL, -- In millimetres, or else in columns.
    across_stop REAL,
    counted INTEGER, -- Not a nuisance, a second sighting or rejected.
    agreed INTEGER, -- Seen by both detectors.
    review TEXT
);
CREATE INDEX by_piece ON latest (piece, type);
CREATE INDEX by_time ON latest (type, time);
CREATE INDEX by_line ON latest (camera, stream, restart, stop, start, type);
CREATE INDEX by_class ON latest (class) WHERE class IS NOT NULL;
CREATE INDEX by_score ON latest (score) WHERE score IS NOT NULL;
CREATE INDEX by_position ON latest (position_m) WHERE position_m IS NOT NULL;
CREATE INDEX reviewed ON latest (review) WHERE review IS NOT NULL;
CREATE INDEX still_open ON latest (state) WHERE state = 'open';

CREATE TABLE pictures (id TEXT PRIMARY KEY, png BLOB NOT NULL);
CREATE TABLE marks (camera TEXT, stream TEXT, json TEXT NOT NULL, PRIMARY KEY (camera, stream));
CREATE TABLE open_pieces (camera TEXT PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE fixes (time TEXT PRIMARY KEY, latitude REAL, longitude REAL) WITHOUT ROWID;

-- For retention: how far the log had got at each age, and what has been dropped.
CREATE TABLE ages (slot INTEGER PRIMARY KEY, age REAL, wall REAL, seq INTEGER);
CREATE TABLE dropped (what TEXT PRIMARY KEY, seq INTEGER NOT NULL);
CREATE TABLE pruned (
    camera TEXT,
    stream TEXT,
    restart INTEGER,
    stop INTEGER,
    PRIMARY KEY (camera, stream, restart)
);
