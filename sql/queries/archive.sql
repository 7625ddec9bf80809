-- name: lock_mailbox
-- One writer at a time decides what is new in a mailbox. Returns the time of archiving.
SELECT now(), pg_advisory_xact_lock(pimail.lock_class('archive'), %s);

-- name: lock_blobs
-- The lock keeps a purge from dropping a blob that is about to be reused.
SELECT c_sha256 FROM pimail.t_blob WHERE c_sha256 = ANY (%b) ORDER BY c_sha256 FOR KEY SHARE;

-- name: copy_blobs
COPY pimail.t_blob (c_sha256, c_bytes) FROM STDIN (FORMAT binary);

-- name: copy_identities
COPY pimail.t_identity (c_id, c_mailbox, c_code, c_recipe, c_content, c_arrived)
FROM STDIN (FORMAT binary);

-- name: copy_messages
COPY pimail.t_archive (
    c_id, c_mailbox, c_hdrcrc, c_sha256, c_size, c_subject, c_sender, c_sender_name, c_coauthors,
    c_to, c_cc, c_bcc, c_addresses, c_message_id, c_thread, c_sent_at, c_date, c_dates, c_problem
) FROM STDIN (FORMAT binary);

-- name: copy_variants
COPY pimail.t_variant (c_archive, c_number, c_sha256, c_size) FROM STDIN (FORMAT binary);

-- name: copy_skeletons
COPY pimail.t_skeleton (c_archive, c_variant, c_bytes) FROM STDIN (FORMAT binary);

-- name: copy_cuts
COPY pimail.t_cut (c_archive, c_variant, c_position, c_offset, c_blob, c_width, c_newline)
FROM STDIN (FORMAT binary);

-- name: copy_attachments
COPY pimail.t_attachment (c_archive, c_position, c_name, c_content_type, c_size, c_blob, c_inside)
FROM STDIN (FORMAT binary);

-- name: add_jobs
INSERT INTO pimail.t_job (c_archive, c_mailbox) SELECT unnest(%b::bigint[]), %s;

-- name: add_locations
-- A UID that a re-scan only assumed to hold a message may prove to hold its twin.
INSERT INTO pimail.t_location AS old (
    c_folder, c_epoch, c_uid, c_identity, c_size, c_arrived, c_gmail_id, c_sha256, c_downloaded,
    c_untidied
)
SELECT *, folder = ANY (ARRAY(
    SELECT f.c_id FROM pimail.t_mailbox m JOIN pimail.t_folder f ON f.c_mailbox = m.c_id
    WHERE m.c_id = %s AND m.c_after IS NOT NULL AND NOT f.c_imported
))
FROM unnest(
    %b::integer[], %b::integer[], %b::bigint[], %b::bigint[], %b::bigint[], %b::timestamptz[],
    %s::numeric[], %s::bytea[], %b::boolean[]
) l (folder)
ON CONFLICT (c_folder, c_epoch, c_uid) DO UPDATE
SET c_identity = excluded.c_identity, c_size = excluded.c_size, c_arrived = excluded.c_arrived,
    c_sha256 = excluded.c_sha256, c_downloaded = excluded.c_downloaded
WHERE excluded.c_downloaded OR excluded.c_identity <> old.c_identity;

-- name: merge_headers
UPDATE pimail.t_archive
SET c_bcc = c_bcc || ARRAY(SELECT unnest(bcc) EXCEPT SELECT unnest(c_bcc)),
    c_addresses = c_addresses || ARRAY(SELECT unnest(addresses) EXCEPT SELECT unnest(c_addresses)),
    c_dates = ARRAY(SELECT DISTINCT unnest(c_dates || dates) ORDER BY 1),
    c_date = CASE WHEN is_confirmed AND c_sent_at <= c_received THEN c_sent_at ELSE c_date END
FROM jsonb_to_recordset(%s::jsonb)
    m (id bigint, bcc text[], addresses text[], dates timestamptz[], is_confirmed boolean)
WHERE c_id = id AND NOT (c_bcc @> bcc AND c_addresses @> addresses AND c_dates @> dates);

-- name: note_arrivals
UPDATE pimail.t_identity i SET c_arrived = l.earliest
FROM (
    SELECT c_identity, min(c_arrived) AS earliest FROM pimail.t_location
    WHERE c_identity = ANY (%b::bigint[]) GROUP BY c_identity
) l
WHERE i.c_id = l.c_identity AND l.earliest < i.c_arrived;

-- name: wake_covered
SELECT pimail.wake(array_agg(c_archive)) FROM pimail.v_covered
WHERE c_archive = ANY (%b::bigint[]) AND NOT c_judged
HAVING count(*) > 0;

-- name: announce
SELECT pg_notify('pimail', 'jobs'), pg_notify('pimail', 'activity');
