-- name: commit_lazily
-- A crash that loses the verdicts restores their jobs. Nothing is sent before they are on disk,
-- because the record of an attempt is flushed, and with it all that was committed earlier.
SET LOCAL synchronous_commit = off;

-- name: lock_mappings
SELECT c_id FROM pimail.t_mapping WHERE c_id = ANY (%s::integer[]) ORDER BY c_id FOR KEY SHARE;

-- name: lock_jobs
SELECT c_archive, c_ticket, c_reason FROM pimail.t_job
WHERE c_archive = ANY (%b::bigint[]) AND c_due IS NOT NULL ORDER BY c_archive FOR UPDATE;

-- name: outbox_ids
SELECT ARRAY(SELECT nextval('pimail.t_redirected_c_id_seq') FROM generate_series(1, %s::integer));

-- name: copy_outgoing
COPY pimail.t_redirected (
    c_id, c_archive, c_mailbox, c_key, c_sender, c_text, c_splices, c_size, c_encrypted, c_notice,
    c_variant
) FROM STDIN (FORMAT binary);

-- name: copy_deliveries
COPY pimail.t_delivery (
    c_archive, c_mapping, c_address, c_state, c_redirected, c_certificate, c_reason
) FROM STDIN (FORMAT binary);

-- name: update_deliveries
UPDATE pimail.t_delivery
SET c_state = state::pimail.delivery_state, c_redirected = redirected, c_certificate = certificate,
    c_reason = reason, c_changed = now()
FROM unnest(%s::bigint[], %s::text[], %s::bigint[], %s::integer[], %s::text[])
    d (id, state, redirected, certificate, reason)
WHERE c_id = id AND (state, reason) IS DISTINCT FROM (c_state::text, c_reason);

-- name: judge
-- Once validated, always validated: a later hold must not expose it to the purge.
UPDATE pimail.t_archive
SET c_validated = c_validated OR %(validated)s, c_judged = c_judged || %(judged)s::integer[],
    c_held = %(hold_code)s::text IS NOT NULL, c_hold_code = %(hold_code)s,
    c_held_at = CASE WHEN %(hold_code)s::text IS NOT NULL THEN
        CASE WHEN c_held AND c_hold_code = %(hold_code)s THEN c_held_at ELSE now() END
    END,
    c_dismissed = c_dismissed AND c_hold_code IS NOT DISTINCT FROM %(hold_code)s,
    c_reason = CASE WHEN c_held AND %(hold_code)s::text IS NULL THEN %(reason)s ELSE coalesce(%(reason)s, c_reason) END
WHERE c_id = ANY (%(ids)b::bigint[]);

-- name: store_suppressions
INSERT INTO pimail.t_suppression (c_archive, c_mapping, c_code, c_reason, c_counted)
SELECT * FROM unnest(%b::bigint[], %b::integer[], %b::text[], %b::text[], %b::boolean[])
ON CONFLICT (c_archive, c_mapping) DO UPDATE
SET c_code = excluded.c_code, c_reason = excluded.c_reason, c_counted = excluded.c_counted,
    c_decided = now(), c_generation = NULL;

-- name: store_unmatched_bounces
INSERT INTO pimail.t_unmatched_bounce (c_archive, c_mailbox, c_address)
SELECT * FROM unnest(%b::bigint[], %b::integer[], %b::text[]);

-- name: finish
DELETE FROM pimail.t_job WHERE c_archive = ANY (%b::bigint[]);

-- name: postpone
UPDATE pimail.t_job
SET c_due = now() + seconds * interval '1 second', c_reason = reason, c_failures = c_failures + 1
FROM unnest(%b::bigint[], %b::text[], %b::float8[]) j (id, reason, seconds)
WHERE c_archive = id;

-- name: bounced_by_key
SELECT d.c_id, d.c_archive, d.c_address FROM pimail.t_redirected r
JOIN pimail.t_delivery d ON d.c_redirected = r.c_id
WHERE r.c_key = %s AND r.c_mailbox = %s AND d.c_state <> 'refused';

-- name: mark_bounced
UPDATE pimail.t_delivery SET c_state = 'bounced', c_reason = %s, c_changed = now()
WHERE c_id = %s AND c_state <> 'bounced';

-- name: has_event
SELECT true FROM pimail.t_event WHERE c_archive = %s AND c_text = %s;

-- name: store_unattributed_bounce
INSERT INTO pimail.t_unattributed_bounce (c_archive, c_mailbox, c_reason) VALUES (%s, %s, %s);
