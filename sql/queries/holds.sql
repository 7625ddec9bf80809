-- name: place
-- The lock makes a purge skip these messages, or makes this skip those that it has taken.
INSERT INTO pimail.t_legal_hold (c_archive, c_name)
SELECT c_id, %(name)s FROM pimail.t_archive WHERE c_id = ANY (%(ids)s::bigint[])
ORDER BY c_id FOR KEY SHARE
ON CONFLICT DO NOTHING;

-- name: holds
SELECT c_name, min(c_since),
       coalesce(array_agg(c_archive ORDER BY c_archive) FILTER (WHERE c_archive IS NOT NULL), '{}'),
       ARRAY(
           SELECT c_archive FROM pimail.t_hold_undecided JOIN pimail.t_standing_hold ON c_id = c_hold
           WHERE c_name = entry.c_name
           EXCEPT SELECT c_archive FROM pimail.t_legal_hold WHERE c_name = entry.c_name
           ORDER BY 1
       )
FROM (
    SELECT c_name, c_since, c_archive FROM pimail.t_legal_hold
    UNION ALL
    SELECT c_name, c_since, NULL FROM pimail.t_standing_hold
) entry
GROUP BY c_name ORDER BY c_name;

-- name: lock_standing_holds
SELECT FROM pimail.t_standing_hold WHERE c_name = %s ORDER BY c_id FOR NO KEY UPDATE;

-- name: exclude
INSERT INTO pimail.t_hold_exclusion (c_archive, c_hold)
SELECT a.c_id, h.c_id FROM pimail.t_archive a, pimail.t_standing_hold h
WHERE a.c_id = ANY (%(ids)s::bigint[]) AND h.c_name = %(name)s
ON CONFLICT DO NOTHING;

-- name: release
WITH undecided AS (
    DELETE FROM pimail.t_hold_undecided USING pimail.t_standing_hold
    WHERE c_id = c_hold AND c_name = %(name)s AND c_archive = ANY (%(ids)s::bigint[])
)
DELETE FROM pimail.t_legal_hold WHERE c_name = %(name)s AND c_archive = ANY (%(ids)s::bigint[]);
