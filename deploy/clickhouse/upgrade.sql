-- Adds the columns that the first release's table lacks. No rows are rewritten, and older sidecars can go on inserting.
-- A sidecar does this by itself unless `create_table` is off. On a table that has them, it fails and changes nothing.
ALTER TABLE toktally_usage
    ADD COLUMN served_model Nullable(String),
    ADD COLUMN user Nullable(String),
    ADD COLUMN session Nullable(String),
    ADD COLUMN client Nullable(String),
    ADD COLUMN tags String,
    ADD COLUMN instance Nullable(String),
    ADD COLUMN response_id Nullable(String),
    ADD COLUMN trace_id Nullable(String),
    ADD COLUMN parent_span_id Nullable(String),
    ADD COLUMN finish_reason Nullable(String),
    ADD COLUMN cut_in_thought Nullable(UInt8),
    ADD COLUMN cached_source String,
    ADD COLUMN cached_missing UInt8,
    ADD COLUMN reusable_tokens Nullable(UInt64),
    ADD COLUMN prompt_change Nullable(String),
    ADD COLUMN lost_tokens Nullable(UInt64),
    ADD COLUMN cache_curve Nullable(String),
    ADD COLUMN prefix Nullable(String)
