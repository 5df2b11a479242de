-- Reports read an index by column in place of the totals by hour and day, which could not follow users, dated prices
-- or time zones. It starts empty and is built in the background, so this step is quick on a ledger of any size.
-- The columns of the record's newer fields are added from its declaration, in the same transaction.
DROP TABLE rollups;
DROP TABLE rolled_up;

-- Segment N covers the 8192 values of `seq` after N * 8192. Those below `indexed.segments` are built, and one that has
-- no records has no row.
CREATE TABLE indexed (segments INTEGER NOT NULL);
INSERT INTO indexed VALUES (0);
CREATE TABLE segments (
    number INTEGER PRIMARY KEY,
    records INTEGER NOT NULL,
    first_us INTEGER NOT NULL,
    last_us INTEGER NOT NULL
);

-- One field of all the records of a segment. A field that is null in all of them has no row.
CREATE TABLE segment_columns (
    segment INTEGER NOT NULL,
    name TEXT NOT NULL,
    codes BLOB NOT NULL,
    names BLOB NOT NULL,
    PRIMARY KEY (segment, name)
);

-- The hashes of the ids and sessions of a segment, in 128 buckets. The key is bucket * 2^40 + segment.
CREATE TABLE segment_hashes (key INTEGER PRIMARY KEY, hashes BLOB NOT NULL);
