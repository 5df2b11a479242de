-- What each person cost, in this month and the last. As in `toktally report`, estimates stand apart, and a name in a
-- request that the engine refused with 401 or 403 is not believed. For other months than UTC's, change the first 'UTC'.
WITH usage_source IN ('engine', 'token_ids') AND cached_source != 'model' AND NOT cached_missing AS is_exact
SELECT
    toStartOfMonth(started, 'UTC') AS month,
    user,
    count() AS requests,
    sumIf(cost, is_exact) AS exact_cost,
    sumIf(cost, NOT is_exact) AS estimated_cost,
    countIf(isNull(cost) AND usage_source != 'none') AS unpriced
FROM toktally_usage FINAL
WHERE started >= now() - INTERVAL 63 DAY
    AND month >= toStartOfMonth(now() - INTERVAL 1 MONTH)
    AND ifNull(status, 0) NOT IN (401, 403)
GROUP BY month, user
ORDER BY month, user
