-- name: message
SELECT a.c_id, m.c_email, c_subject, c_sender, c_sender_name, c_to, c_cc, c_bcc, c_message_id, c_date, c_sent_at,
       c_arrived, c_received, c_size, encode(c_sha256, 'hex'), c_validated, c_held, c_released,
       a.c_reason, c_problem, c_copy_of, c_restored,
       j.c_archive IS NOT NULL, j.c_archive IS NOT NULL AND j.c_due IS NULL, j.c_reason,
       coalesce(r.c_stopped, r.c_error),
       ARRAY(
           SELECT DISTINCT ON (c_name) c_name || coalesce(' (' || c_pending || ')', '')
           FROM pimail.v_preserved WHERE c_archive = a.c_id ORDER BY c_name, c_pending NULLS FIRST
       )
FROM pimail.t_archive a
JOIN pimail.t_identity USING (c_id)
JOIN pimail.t_mailbox m ON m.c_id = a.c_mailbox
LEFT JOIN pimail.t_job j ON j.c_archive = a.c_id
LEFT JOIN pimail.t_relay r ON r.c_mailbox = a.c_mailbox
WHERE a.c_id = %s;

-- name: was_archived
SELECT EXISTS (SELECT FROM pimail.t_identity WHERE c_id = %s);

-- name: places
SELECT f.c_name, f.c_imported, CASE WHEN NOT f.c_imported AND l.c_epoch = f.c_epoch THEN l.c_uid END
FROM pimail.t_location l JOIN pimail.t_folder f ON f.c_id = l.c_folder
WHERE l.c_identity = %s ORDER BY f.c_name, l.c_epoch, l.c_uid;

-- name: files
SELECT c_name, c_content_type, c_size, encode(c_blob, 'hex'), c_inside
FROM pimail.t_attachment WHERE c_archive = %s ORDER BY c_position;

-- name: forwards
SELECT d.c_address, m.c_name, d.c_request <> 0, d.c_state::text,
       coalesce(d.c_reason, CASE WHEN d.c_state IN ('queued', 'refused') THEN r.c_error END),
       d.c_changed, coalesce(r.c_encrypted, false), coalesce(r.c_notice, false), coalesce(r.c_try, 0),
       coalesce(r.c_uncertain > 0, false),
       d.c_state = 'refused' OR d.c_state = 'queued' AND r.c_signaled,
       CASE WHEN d.c_state = 'queued' AND NOT r.c_signaled AND r.c_try > 0 THEN r.c_due END
FROM pimail.t_delivery d
LEFT JOIN pimail.t_mapping m ON m.c_id = d.c_mapping
LEFT JOIN pimail.t_redirected r ON r.c_id = d.c_redirected
WHERE d.c_archive = %s ORDER BY d.c_request, d.c_id;

-- name: mappings
SELECT m.c_name, m.c_by_rule,
       EXISTS (
           SELECT FROM pimail.t_mapping_folder JOIN pimail.t_location USING (c_folder)
           WHERE c_mapping = m.c_id AND c_identity = a.c_id
       ),
       EXISTS (SELECT FROM pimail.v_covered WHERE c_mapping = m.c_id AND c_archive = %(id)s)
FROM pimail.t_archive a JOIN pimail.t_mapping m ON m.c_oldfrom = a.c_mailbox
WHERE a.c_id = %(id)s ORDER BY m.c_name;

-- name: list_outcomes
SELECT mapping, outcome, reason_code, reason, decided_at FROM pimail.v_outcome
WHERE message_id = %s ORDER BY mapping;

-- name: events
SELECT c_at, c_text FROM pimail.t_event WHERE c_archive = %s ORDER BY c_at;

-- name: conversation
-- Its latest messages, and the one asked for wherever it stands.
SELECT * FROM (
    SELECT a.c_id, c_email, c_date AS date, c_sender, c_subject
    FROM pimail.t_archive a JOIN pimail.t_mailbox m ON m.c_id = a.c_mailbox
    WHERE c_thread = (SELECT c_thread FROM pimail.t_archive WHERE c_id = %(id)s) AND c_copy_of IS NULL
    ORDER BY a.c_id = %(id)s DESC, date DESC LIMIT %(limit)s
) latest ORDER BY date, c_id;
