-- One row for each usage record. The columns are the record's fields, so a record is a JSONEachRow line as it is.
-- A record that is sent twice has the same sorting key, and merges keep one copy. Until they do, only FINAL hides it.
CREATE TABLE IF NOT EXISTS toktally_usage
(
    started DateTime('UTC') MATERIALIZED parseDateTimeBestEffortOrZero(time, 'UTC'),
    v UInt32,
    id String,
    time String,
    request_id Nullable(String),
    api String,
    model Nullable(String),
    tenant Nullable(String),
    stream UInt8,
    status Nullable(UInt16),
    outcome String,
    prompt_tokens Nullable(UInt64),
    cached_tokens Nullable(UInt64),
    completion_tokens Nullable(UInt64),
    reasoning_tokens Nullable(UInt64),
    audio_seconds Nullable(Float64),
    usage_source String,
    reasoning_source String,
    timing_source String,
    queue_ms Nullable(Float64),
    prompt_ms Nullable(Float64),
    predicted_ms Nullable(Float64),
    ttft_ms Nullable(Float64),
    tpot_ms Nullable(Float64),
    duration_ms Nullable(Float64),
    skipped Nullable(String),
    served_model Nullable(String),
    user Nullable(String),
    session Nullable(String),
    client Nullable(String),
    tags String,
    instance Nullable(String),
    response_id Nullable(String),
    trace_id Nullable(String),
    parent_span_id Nullable(String),
    finish_reason Nullable(String),
    cut_in_thought Nullable(UInt8),
    cached_source String,
    cached_missing UInt8,
    cost Nullable(Decimal(38, 18))
)
ENGINE = ReplacingMergeTree
PARTITION BY toYYYYMM(started)
ORDER BY (started, id)
