-- name: list_pending
-- Only mail that is validated, old enough, and has no forward pending. Bounced mail is left for
-- the user. The action is a parameter, since a Reader outlives a change of it by a moment.
SELECT l.c_folder, l.c_epoch, a.c_id, coalesce(l.c_sha256, a.c_sha256), l.c_downloaded,
       ARRAY(SELECT c_folder FROM pimail.t_location WHERE c_identity = a.c_id), l.c_min_copy_uid,
       l.c_uid, i.c_code, i.c_recipe, l.c_size, l.c_arrived
FROM pimail.t_mailbox m
JOIN (
    -- OFFSET 0: the difference is computed once for each folder, not for each location.
    SELECT c_id, c_mailbox, c_name, c_epoch, c_settled - c_absent_uids - c_excluded_uids AS c_uids
    FROM pimail.t_folder
    WHERE c_mailbox = %(mailbox_id)s AND c_watched AND NOT c_gone
      AND (NOT c_shared OR c_choice = 'included')
    OFFSET 0
) f ON f.c_mailbox = m.c_id
JOIN pimail.t_location l ON (l.c_folder, l.c_epoch) = (f.c_id, f.c_epoch) AND l.c_untidied
JOIN pimail.t_identity i ON i.c_id = l.c_identity AND NOT i.c_restored
JOIN pimail.t_archive a ON a.c_id = l.c_identity
WHERE m.c_id = %(mailbox_id)s AND m.c_after = %(action)s
  AND m.c_after_folder IS NOT DISTINCT FROM %(destination)s
  AND f.c_name IS DISTINCT FROM m.c_after_folder
  AND f.c_id <> ALL (%(skipped_folder_ids)s::integer[])
  AND a.c_id <> ALL (%(skipped_message_ids)s::bigint[])
  AND (%(folder_id)s::integer IS NULL OR f.c_id = %(folder_id)s AND l.c_uid = ANY (%(uids)s::bigint[]))
  AND l.c_uid <@ f.c_uids
  -- An empty message proves nothing: a server that cannot open one may also state a size of 0.
  AND (a.c_size > 0 OR m.c_after = 'seen')
  AND a.c_validated AND NOT a.c_held AND a.c_received <= now() - m.c_after_days * interval '1 day'
  AND NOT EXISTS (SELECT FROM pimail.t_job WHERE c_archive = a.c_id)
  AND NOT EXISTS (
      SELECT FROM pimail.t_delivery WHERE c_archive = a.c_id AND c_state NOT IN ('sent', 'cancelled')
  )
LIMIT %(limit)s;

-- name: record_move_attempt
UPDATE pimail.t_location SET c_min_copy_uid = %s
WHERE c_folder = %s AND c_epoch = %s AND c_uid = ANY (%s::bigint[]);

-- name: mark_done
UPDATE pimail.t_location SET c_untidied = false
WHERE c_folder = %s AND c_epoch = %s AND c_uid = ANY (%s::bigint[]);
