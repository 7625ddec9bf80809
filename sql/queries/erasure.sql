-- name: lock_holds
-- No standing hold can be placed between the plan and the commit.
SELECT pimail.lock_holds('write');

-- name: list_copies
-- The forwards and bounces of these messages, and theirs in turn.
WITH RECURSIVE link (c_original, c_archive) AS NOT MATERIALIZED (
    SELECT c_original, c_archive FROM pimail.t_forward_copy
    UNION ALL
    SELECT c_copy_of, c_id FROM pimail.t_archive WHERE c_copy_of IS NOT NULL
), copy (id) AS (
    SELECT c_archive FROM link WHERE c_original = ANY (%s::bigint[])
    UNION
    SELECT c_archive FROM link JOIN copy ON c_original = id
)
SELECT ARRAY(SELECT id FROM copy);

-- name: lock_jobs
-- Before the messages, in the order in which a verdict takes them.
SELECT FROM pimail.t_job WHERE c_archive = ANY (%s::bigint[]) ORDER BY c_archive FOR UPDATE;

-- name: lock_messages
-- From here on, no hold, job, forward or copy can be added to them.
SELECT FROM pimail.t_archive WHERE c_id = ANY (%s::bigint[]) ORDER BY c_id FOR UPDATE;

-- name: list_states
SELECT c_id, c_copy_of, p.c_archive IS NOT NULL, coalesce(is_undecided, false)
FROM pimail.t_archive
LEFT JOIN (
    SELECT c_archive, bool_and(c_pending IS NOT NULL) AS is_undecided
    FROM pimail.v_preserved WHERE c_archive = ANY (%(ids)s::bigint[]) GROUP BY 1
) p ON p.c_archive = c_id
WHERE c_id = ANY (%(ids)s::bigint[]) ORDER BY c_id;

-- name: list_unsent_deliveries
SELECT ARRAY(
    SELECT c_id FROM pimail.t_delivery
    WHERE c_state::text IN ('waiting', 'queued', 'refused') AND c_archive = ANY (%s::bigint[]) ORDER BY 1
);

-- name: cancel
SELECT pimail.withdraw(%s::bigint[], 'cancelled', 'erased');

-- name: unlock
DELETE FROM pimail.t_job WHERE c_archive = ANY (%s::bigint[]);

-- name: delete
DELETE FROM pimail.t_archive WHERE c_id = ANY (%s::bigint[]);

-- name: defer
INSERT INTO pimail.t_pending_erasure (c_archive, c_reference)
SELECT unnest(%s::bigint[]), %s ON CONFLICT DO NOTHING;

-- name: list_deferred
SELECT ARRAY(SELECT c_archive FROM pimail.t_pending_erasure WHERE c_archive = ANY (%s::bigint[]) ORDER BY 1);

-- name: list_due
SELECT c_reference, array_agg(c_archive) FROM pimail.t_pending_erasure e
WHERE NOT EXISTS (SELECT FROM pimail.v_preserved WHERE c_archive = e.c_archive)
GROUP BY 1 ORDER BY 1;

-- name: redact_bounce_reports
-- The forward that a bounce reports on quotes the bounce's diagnostic.
WITH erased AS (
    SELECT unnest(%s::bigint[])::text AS id
), events AS (
    UPDATE pimail.t_event e SET c_text = regexp_replace(c_text, '(message \d+ reports).*', '\1: [erased]')
    WHERE substring(c_text FROM 'message (\d+) reports') IN (SELECT id FROM erased)
      AND NOT EXISTS (SELECT FROM pimail.v_preserved WHERE c_archive = e.c_archive)
)
UPDATE pimail.t_delivery d SET c_reason = regexp_replace(c_reason, '(message \d+ reports).*', '\1: [erased]')
WHERE c_state = 'bounced' AND substring(c_reason FROM 'message (\d+) reports') IN (SELECT id FROM erased)
  AND NOT EXISTS (SELECT FROM pimail.v_preserved WHERE c_archive = d.c_archive);

-- name: redact_diagnostics
SELECT pimail.redact_diagnostics(%s);

-- name: delete_statistics
SELECT * FROM pimail.delete_mail_statistics();

-- name: count_deliveries
SELECT count(*) FROM pimail.t_delivery
WHERE c_address = ANY (%s::text[]) AND c_archive <> ALL (%s::bigint[]);

-- name: record
INSERT INTO pimail.t_erasure (c_operator, c_reference, c_messages, c_kept)
VALUES (%s, %s, %s::bigint[], %s);

-- name: erasures
SELECT c_id, c_at, c_operator, c_reference, c_messages, c_kept FROM pimail.t_erasure ORDER BY c_id;
