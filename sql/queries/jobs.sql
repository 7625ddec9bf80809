-- name: due
-- Fewest failures first. Only mail that may be forwarded counts against the batch's bytes.
WITH due AS MATERIALIZED (
    SELECT * FROM pimail.t_job
    WHERE c_due <= now() AND c_mailbox = ANY (%(mailboxes)s::integer[])
    ORDER BY c_failures, c_due, c_archive LIMIT %(jobs)s
), sized AS MATERIALIZED (
    SELECT j.*, a.c_hdrcrc, a.c_sha256, a.c_sender, a.c_validated, a.c_held, a.c_released, forwards,
           CASE WHEN a.c_held THEN coalesce(a.c_hold_code, 'filter') END AS c_hold_code,
           sum(a.c_size * forwards::integer) OVER (
               ORDER BY c_failures, c_due, c_archive ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
           ) AS bytes_before
    FROM due j,
    LATERAL (SELECT * FROM pimail.t_archive WHERE c_id = j.c_archive OFFSET 0) a,
    LATERAL (SELECT j.c_mailbox = ANY (ARRAY(
        SELECT c_mailbox FROM pimail.t_relay UNION SELECT c_oldfrom FROM pimail.t_mapping
    )) AS forwards) f
)
SELECT j.c_archive, j.c_ticket, j.c_failures, j.c_mailbox, j.c_hdrcrc, lower(j.c_sender), i.c_arrived,
       j.c_hold_code, j.c_released,
       forwards AND NOT c_validated AND NOT c_held AND j.c_reason IS NULL
           AND i.c_arrived > now() - interval '14 days',
       covered.mapping_ids, covered.earliest_arrivals,
       CASE WHEN forwards AND EXISTS (SELECT FROM pimail.t_rules) THEN ARRAY(
           SELECT (SELECT c_name FROM pimail.t_folder WHERE c_id = c_folder)
           FROM pimail.t_location WHERE c_identity = j.c_archive
       ) ELSE '{}' END,
       j.c_sha256,
       CASE WHEN forwards THEN (SELECT true FROM pimail.t_variant WHERE c_archive = j.c_archive LIMIT 1) END,
       CASE WHEN forwards THEN (SELECT true FROM pimail.t_forward_copy WHERE c_archive = j.c_archive LIMIT 1) END
FROM sized j, LATERAL (SELECT c_arrived FROM pimail.t_identity WHERE c_id = j.c_archive OFFSET 0) i,
LATERAL (
    -- Latest first: of several locations for one mapping, the last in the array counts.
    SELECT array_agg(c_mapping) AS mapping_ids, array_agg(c_earliest_arrival) AS earliest_arrivals
    FROM (
        SELECT c_mapping, c_earliest_arrival FROM pimail.v_covered
        WHERE forwards AND coalesce(j.c_hold_code = 'old_mail', true)
          AND c_archive = j.c_archive AND NOT c_judged
        ORDER BY c_earliest_arrival DESC, c_mapping
    ) locations
) covered
WHERE coalesce(bytes_before, 0) < %(bytes)s
ORDER BY c_failures, c_due, j.c_archive;

-- name: waiting
SELECT c_archive, c_mapping, c_address, c_request, c_id, c_size_limit, c_seven_bit
FROM unnest(%b::bigint[]) id,
LATERAL (SELECT * FROM pimail.t_delivery WHERE c_archive = id OFFSET 0) d
WHERE c_state = 'waiting' ORDER BY c_id;

-- name: list_mapped_variants
-- For each mapping, the variant in its folders. A received copy is preferred to the author's own,
-- which has the Bcc field and lacks the provider's verdicts.
SELECT DISTINCT ON (id, m.c_id) id, m.c_id, coalesce(v.c_number, 0), v.c_sha256
FROM unnest(%b::bigint[]) id
JOIN pimail.t_location l ON l.c_identity = id
JOIN pimail.t_folder f ON f.c_id = l.c_folder
JOIN pimail.t_mapping m ON m.c_oldfrom = f.c_mailbox
LEFT JOIN pimail.t_mapping_folder mf ON (mf.c_mapping, mf.c_folder) = (m.c_id, f.c_id)
LEFT JOIN pimail.t_variant v ON (v.c_archive, v.c_sha256) = (id, l.c_sha256)
ORDER BY id, m.c_id, mf.c_folder IS NULL, f.c_role IS NOT DISTINCT FROM 'sent',
         f.c_role IS DISTINCT FROM 'inbox', l.c_sha256 IS NULL, l.c_epoch DESC, l.c_uid DESC;

-- name: list_passed_mailboxes
-- The mailboxes along the chain of verified forwards that ends in each message.
WITH RECURSIVE chain (c_archive, c_original) AS (
    SELECT c_archive, c_original FROM pimail.t_forward_copy WHERE c_archive = ANY (%b::bigint[])
    UNION
    SELECT chain.c_archive, earlier.c_original
    FROM chain JOIN pimail.t_forward_copy earlier ON earlier.c_archive = chain.c_original
)
SELECT c_archive, array_agg(DISTINCT m.c_email)
FROM chain
JOIN pimail.t_archive a ON a.c_id = c_original
JOIN pimail.t_mailbox m ON m.c_id = a.c_mailbox
GROUP BY 1;

-- name: list_superseded_holds
-- The messages that turned out to be before_start or restored for a mapping that they were held for.
SELECT DISTINCT a.c_id FROM pimail.t_archive a
JOIN pimail.t_suppression s ON s.c_archive = a.c_id
JOIN pimail.t_mapping_folder mf ON mf.c_mapping = s.c_mapping
WHERE a.c_id = ANY (%b::bigint[]) AND s.c_code IN ('before_start', 'restored')
  AND mf.c_generation = coalesce(s.c_generation, mf.c_generation)
  AND a.c_held_at BETWEEN mf.c_joined AND s.c_decided;

-- name: mailboxes
SELECT m.c_id, m.c_email, m.c_from, uuid_send(m.c_salt), s.c_certificates, s.c_key,
       coalesce((SELECT c_text FROM pimail.t_rules), ''),
       ARRAY(
           SELECT c_address FROM pimail.t_unmatched_bounce
           WHERE c_mailbox = m.c_id AND c_forwarded > now() - %s
       )
FROM pimail.t_mailbox m
LEFT JOIN pimail.t_signer s ON s.c_mailbox = m.c_id AND s.c_not_after > now()
WHERE m.c_id = ANY (%s::integer[]);

-- name: mappings
SELECT c_oldfrom, c_id, c_name, c_newfrom, c_cc, c_bcc, c_by_rule, c_encrypt
FROM pimail.t_mapping WHERE c_oldfrom = ANY (%s::integer[]);

-- name: keyholders
SELECT address, c_certificate, c_der, c_oaep FROM unnest(%s::text[]) address, pimail.find_recipient(address);

-- name: siblings
SELECT c_email, uuid_send(c_salt) FROM pimail.t_mailbox WHERE c_email = ANY (%s);

-- name: set_aside
WITH job AS (
    INSERT INTO pimail.t_job (c_archive, c_mailbox, c_due, c_reason)
    SELECT c_id, c_mailbox, NULL, %(reason)s FROM pimail.t_archive WHERE c_id = %(id)s
    ON CONFLICT (c_archive) DO UPDATE SET c_due = NULL, c_reason = excluded.c_reason
    RETURNING c_archive, c_reason
)
INSERT INTO pimail.t_event (c_archive, c_text) SELECT c_archive, 'set aside: ' || c_reason FROM job;

-- name: snapshot
SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY;
