-- name: load
SELECT c_absent_uids, c_excluded_uids FROM pimail.t_folder WHERE c_id = %s AND c_epoch = %s;

-- name: add
UPDATE pimail.t_folder
SET c_absent_uids = c_absent_uids + %s::int8multirange,
    c_excluded_uids = c_excluded_uids + %s::int8multirange
WHERE c_id = %s AND c_epoch = %s;

-- name: reopen
-- The --after action was dropped for a location while its UID was absent.
WITH folder AS (
    UPDATE pimail.t_folder
    SET c_settled = c_settled - uids, c_absent_uids = c_absent_uids - uids,
        c_excluded_uids = c_excluded_uids - uids
    FROM CAST(%s AS int8multirange) uids
    WHERE c_id = %s AND c_epoch = %s AND c_settled && uids
    RETURNING c_id, c_epoch, c_mailbox, uids
)
UPDATE pimail.t_location l SET c_untidied = true
FROM folder f JOIN pimail.t_mailbox m ON m.c_id = f.c_mailbox, unnest(f.uids) span
WHERE m.c_after IS NOT NULL AND (l.c_folder, l.c_epoch) = (f.c_id, f.c_epoch)
  AND l.c_uid >= lower(span) AND l.c_uid < upper(span) AND NOT l.c_untidied;
