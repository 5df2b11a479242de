-- Requests that were left, failed, ended inside a thought or went uncounted in the last week, and what they cost.
SELECT
    toDate(started) AS day,
    outcome,
    ifNull(cut_in_thought, 0) AS in_thought,
    skipped,
    count() AS requests,
    sum(ifNull(completion_tokens, 0)) AS completion,
    sum(cost) AS cost_with_estimates
FROM toktally_usage FINAL
WHERE started >= now() - INTERVAL 7 DAY AND (outcome != 'completed' OR in_thought OR isNotNull(skipped))
GROUP BY day, outcome, in_thought, skipped
ORDER BY day, outcome, in_thought, skipped
