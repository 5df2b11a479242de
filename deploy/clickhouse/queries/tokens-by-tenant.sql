-- What each tenant used of each model, in this month and the last. As in `toktally report`, estimates stand apart
-- from exact counts. `unpriced` counts the requests that have usage and no cost.
WITH
    usage_source IN ('engine', 'token_ids') AS is_exact,
    is_exact AND cached_source != 'model' AND NOT cached_missing AS is_cost_exact,
    is_exact AND reasoning_source IN ('engine', 'token_ids') AS is_reasoning_exact
SELECT
    toStartOfMonth(started) AS month,
    tenant,
    model,
    count() AS requests,
    sumIf(ifNull(prompt_tokens, 0), is_exact) AS prompt,
    sumIf(ifNull(cached_tokens, 0), is_cost_exact) AS cached,
    sumIf(ifNull(completion_tokens, 0), is_exact) AS completion,
    sumIf(ifNull(reasoning_tokens, 0), is_reasoning_exact) AS reasoning,
    sumIf(cost, is_cost_exact) AS exact_cost,
    sumIf(ifNull(prompt_tokens, 0) + ifNull(completion_tokens, 0), NOT is_exact) AS estimated_tokens,
    sumIf(ifNull(reasoning_tokens, 0), NOT is_reasoning_exact) AS estimated_reasoning,
    sumIf(cost, NOT is_cost_exact) AS estimated_cost,
    countIf(isNull(cost) AND usage_source != 'none') AS unpriced
FROM toktally_usage FINAL
WHERE started >= toDateTime(toStartOfMonth(now() - INTERVAL 1 MONTH, 'UTC'), 'UTC')
GROUP BY month, tenant, model
ORDER BY month, tenant, model
