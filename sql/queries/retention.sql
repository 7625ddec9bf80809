-- name: purge
SELECT pimail.purge(%s::integer, %s::integer, %s::integer);

-- name: expired
-- What a purge would take, and what it would spare, by mailbox and cause.
WITH expired AS (SELECT * FROM pimail.expired(%s::integer) id)
SELECT m.c_email, a.c_validated, p.c_cause, count(*), sum(a.c_size)::bigint,
       min(i.c_arrived), max(i.c_arrived), array_agg(a.c_id ORDER BY a.c_id)
FROM (
    SELECT id FROM expired
    UNION
    SELECT c_id FROM pimail.t_archive JOIN expired ON id = c_copy_of
    WHERE NOT EXISTS (SELECT FROM pimail.v_protected WHERE c_archive = id)
) with_copies
JOIN pimail.t_archive a ON a.c_id = id
JOIN pimail.t_identity i USING (c_id)
JOIN pimail.t_mailbox m ON m.c_id = a.c_mailbox
LEFT JOIN (
    SELECT c_archive, min(c_cause) AS c_cause FROM pimail.v_protected GROUP BY 1
) p ON p.c_archive = a.c_id
GROUP BY 1, 2, 3
ORDER BY 1, 2, 3 NULLS FIRST;

-- name: has_lifetime
SELECT EXISTS (SELECT FROM pimail.t_mailbox WHERE c_lifetime IS NOT NULL);

-- name: resume_purge
UPDATE pimail.t_mailbox SET c_purge_paused = false WHERE c_purge_paused;
