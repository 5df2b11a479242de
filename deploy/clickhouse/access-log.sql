-- Lets a log shipper insert Envoy's JSON access log as it is: toktally_access_log keeps nothing, and passes the record
-- in each line's `toktally` field on to toktally_usage. Run table.sql first. Envoy knows no prices, so `cost` is NULL.
CREATE TABLE IF NOT EXISTS toktally_access_log (toktally Nullable(String)) ENGINE = Null;

CREATE MATERIALIZED VIEW IF NOT EXISTS toktally_access_log_to_usage TO toktally_usage AS
SELECT '' AS id FROM toktally_access_log WHERE 0;

-- The query is set apart from the view, so that running this file again upgrades an older view with no gap in between.
ALTER TABLE toktally_access_log_to_usage MODIFY QUERY
WITH ifNull(toktally, '') AS record
SELECT
    JSONExtract(record, 'v', 'UInt32') AS v,
    JSONExtract(record, 'id', 'String') AS id,
    JSONExtract(record, 'time', 'String') AS time,
    JSONExtract(record, 'request_id', 'Nullable(String)') AS request_id,
    JSONExtract(record, 'api', 'String') AS api,
    JSONExtract(record, 'model', 'Nullable(String)') AS model,
    JSONExtract(record, 'tenant', 'Nullable(String)') AS tenant,
    JSONExtract(record, 'stream', 'UInt8') AS stream,
    JSONExtract(record, 'status', 'Nullable(UInt16)') AS status,
    JSONExtract(record, 'outcome', 'String') AS outcome,
    JSONExtract(record, 'prompt_tokens', 'Nullable(UInt64)') AS prompt_tokens,
    JSONExtract(record, 'cached_tokens', 'Nullable(UInt64)') AS cached_tokens,
    JSONExtract(record, 'completion_tokens', 'Nullable(UInt64)') AS completion_tokens,
    JSONExtract(record, 'reasoning_tokens', 'Nullable(UInt64)') AS reasoning_tokens,
    JSONExtract(record, 'audio_seconds', 'Nullable(Float64)') AS audio_seconds,
    JSONExtract(record, 'usage_source', 'String') AS usage_source,
    JSONExtract(record, 'reasoning_source', 'String') AS reasoning_source,
    JSONExtract(record, 'timing_source', 'String') AS timing_source,
    JSONExtract(record, 'queue_ms', 'Nullable(Float64)') AS queue_ms,
    JSONExtract(record, 'prompt_ms', 'Nullable(Float64)') AS prompt_ms,
    JSONExtract(record, 'predicted_ms', 'Nullable(Float64)') AS predicted_ms,
    JSONExtract(record, 'ttft_ms', 'Nullable(Float64)') AS ttft_ms,
    JSONExtract(record, 'tpot_ms', 'Nullable(Float64)') AS tpot_ms,
    JSONExtract(record, 'duration_ms', 'Nullable(Float64)') AS duration_ms,
    JSONExtract(record, 'skipped', 'Nullable(String)') AS skipped,
    JSONExtract(record, 'served_model', 'Nullable(String)') AS served_model,
    JSONExtract(record, 'user', 'Nullable(String)') AS user,
    JSONExtract(record, 'session', 'Nullable(String)') AS session,
    JSONExtract(record, 'client', 'Nullable(String)') AS client,
    JSONExtract(record, 'tags', 'String') AS tags,
    JSONExtract(record, 'instance', 'Nullable(String)') AS instance,
    JSONExtract(record, 'response_id', 'Nullable(String)') AS response_id,
    JSONExtract(record, 'trace_id', 'Nullable(String)') AS trace_id,
    JSONExtract(record, 'parent_span_id', 'Nullable(String)') AS parent_span_id,
    JSONExtract(record, 'finish_reason', 'Nullable(String)') AS finish_reason,
    JSONExtract(record, 'cut_in_thought', 'Nullable(UInt8)') AS cut_in_thought,
    JSONExtract(record, 'cached_source', 'String') AS cached_source,
    JSONExtract(record, 'cached_missing', 'UInt8') AS cached_missing,
    JSONExtract(record, 'reusable_tokens', 'Nullable(UInt64)') AS reusable_tokens,
    JSONExtract(record, 'prompt_change', 'Nullable(String)') AS prompt_change,
    JSONExtract(record, 'lost_tokens', 'Nullable(UInt64)') AS lost_tokens,
    JSONExtract(record, 'cache_curve', 'Nullable(String)') AS cache_curve,
    JSONExtract(record, 'prefix', 'Nullable(String)') AS prefix
FROM toktally_access_log
WHERE id != ''
