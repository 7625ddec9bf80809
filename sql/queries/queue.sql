-- name: entries
-- All that is owed or went wrong, one row for a message's recipients who stand alike.
-- A part with no delivery is a job that has yet to decide who gets the message.
WITH part (message, delivery, address, state, reason, tries, next_try) AS (
    SELECT d.c_archive, d.c_id, d.c_address, CASE
        WHEN d.c_state = 'bounced' THEN 'bounced'
        WHEN d.c_state = 'refused' OR o.c_signaled THEN 'given-up'
        WHEN d.c_state = 'queued' THEN CASE
            WHEN o.c_error IS NOT NULL AND o.c_try > 0 THEN 'deferred' ELSE 'queued'
        END
        WHEN j.c_archive IS NOT NULL AND j.c_due IS NULL THEN 'set-aside'
        WHEN r.c_certificate IS NULL AND (r.c_address IS NOT NULL OR m.c_encrypt) THEN 'no-certificate'
        WHEN j.c_reason IS NOT NULL THEN 'waiting'
        ELSE 'pending'
    END,
    CASE WHEN j.c_due IS NULL THEN coalesce(j.c_reason, d.c_reason, o.c_error)
         ELSE coalesce(d.c_reason, j.c_reason) END,
    o.c_try, CASE WHEN d.c_state = 'queued' AND NOT o.c_signaled AND o.c_try > 0 THEN o.c_due END
    FROM pimail.t_delivery d
    LEFT JOIN pimail.t_redirected o ON o.c_id = d.c_redirected
    LEFT JOIN pimail.t_job j ON j.c_archive = d.c_archive AND d.c_state = 'waiting'
    LEFT JOIN pimail.t_mapping m ON m.c_id = d.c_mapping
    LEFT JOIN pimail.find_recipient(d.c_address) r ON true
    WHERE d.c_state <> 'sent' AND d.c_state <> 'cancelled' AND NOT d.c_dismissed
    UNION ALL
    SELECT j.c_archive, NULL, NULL,
           CASE WHEN c_due IS NULL THEN 'set-aside' WHEN j.c_reason IS NULL THEN 'pending' ELSE 'waiting' END,
           j.c_reason, NULL, NULL
    FROM pimail.t_job j
    WHERE CASE
        WHEN c_due IS NULL THEN true
        WHEN j.c_reason IS NULL AND NOT 'pending' = ANY (%(states)s::text[]) THEN false
        ELSE (SELECT true FROM pimail.v_covered c WHERE c.c_archive = j.c_archive AND NOT c_judged LIMIT 1)
             AND NOT (SELECT c_held FROM pimail.t_archive WHERE c_id = j.c_archive)
    END
)
SELECT a.c_id, b.c_email, i.c_arrived, coalesce(a.c_sender, ''), a.c_subject, state,
       array_remove(array_agg(DISTINCT address), NULL), coalesce(reason, ''),
       coalesce(max(tries), 0), min(next_try),
       array_remove(array_agg(delivery), NULL), bool_or(delivery IS NULL)
FROM part
JOIN pimail.t_archive a ON a.c_id = message
JOIN pimail.t_identity i ON i.c_id = message
JOIN pimail.t_mailbox b ON b.c_id = a.c_mailbox
WHERE state = ANY (%(states)s::text[])
  AND (%(ids)s::bigint[] IS NULL OR message = ANY (%(ids)s::bigint[]))
  AND (%(mailbox)s::integer IS NULL OR a.c_mailbox = %(mailbox)s)
  AND (%(recipient)s::text IS NULL OR address = %(recipient)s)
  AND (%(before)s::timestamptz IS NULL OR i.c_arrived < %(before)s)
  AND (%(deliveries)s::bigint[] IS NULL OR delivery = ANY (%(deliveries)s::bigint[])
       OR delivery IS NULL AND message = ANY (%(undecided_ids)s::bigint[]))
GROUP BY a.c_id, i.c_id, b.c_id, state, reason
ORDER BY a.c_id DESC, state, reason LIMIT %(limit)s;

-- name: list_unsendable_deliveries
-- Those of these deliveries that the daemon before a restore is not assumed to have sent before
-- the given time. It applies while their relay is paused by that restore.
SELECT d.c_id
FROM pimail.t_delivery d
JOIN pimail.t_identity i ON i.c_id = d.c_archive
JOIN pimail.t_relay relay ON relay.c_mailbox = i.c_mailbox AND relay.c_stopped = %(pause_reason)s
LEFT JOIN pimail.t_mapping m ON m.c_id = d.c_mapping
LEFT JOIN pimail.t_restored_route r ON (r.c_mapping, r.c_address) = (d.c_mapping, d.c_address)
LEFT JOIN pimail.t_redirected o ON o.c_id = d.c_redirected
WHERE d.c_id = ANY (%(deliveries)s::bigint[]) AND (
    r.c_mapping IS NULL
    OR m.c_start < r.c_start AND i.c_arrived < r.c_start
    OR o.c_try > 0 AND o.c_due >= %(before)s AND NOT o.c_sending
    OR EXISTS (
        SELECT FROM pimail.t_restored_unsent u
        WHERE u.c_archive = d.c_archive AND coalesce(u.c_delivery = d.c_id, true)
    )
);

-- name: list_sending_message_ids
-- Locks the outbox rows, so that no attempt begins between this and their withdrawal.
SELECT c_archive FROM (
    SELECT c_archive, c_sending FROM pimail.t_redirected
    WHERE c_id IN (SELECT c_redirected FROM pimail.t_delivery WHERE c_id = ANY (%s::bigint[]))
    ORDER BY c_id FOR UPDATE
) outbox GROUP BY c_archive HAVING bool_or(c_sending) ORDER BY c_archive;

-- name: list_last_unmapped_message_ids
-- The messages whose forwards the latest change of a mapping cancelled.
SELECT DISTINCT c_archive FROM (
    SELECT c_archive, rank() OVER (ORDER BY c_changed DESC) AS recency FROM pimail.t_delivery
    WHERE c_state = 'cancelled' AND c_reason = 'taken off the mapping'
) cancelled WHERE recency = 1 ORDER BY c_archive;

-- name: record_unsent
INSERT INTO pimail.t_restored_unsent (c_archive, c_delivery)
SELECT message_id, delivery_id
FROM unnest(%(messages)s::bigint[], %(deliveries)s::bigint[]) u (message_id, delivery_id)
JOIN pimail.t_archive a ON a.c_id = message_id
JOIN pimail.t_relay relay ON relay.c_mailbox = a.c_mailbox AND relay.c_stopped = %(pause_reason)s;

-- name: lock_jobs
-- Before anything else, as a verdict does.
SELECT FROM pimail.t_job WHERE c_archive = ANY (%s::bigint[]) ORDER BY c_archive FOR UPDATE;

-- name: wake
SELECT pimail.wake(%s::bigint[]);

-- name: reopen_jobs
UPDATE pimail.t_job SET c_due = now(), c_failures = 0, c_reason = NULL WHERE c_archive = ANY (%s::bigint[]);

-- name: reset_tries
UPDATE pimail.t_redirected SET c_try = 0, c_stalls = 0, c_signaled = false, c_error = NULL
WHERE c_sent IS NULL AND NOT c_sending
  AND c_id IN (SELECT c_redirected FROM pimail.t_delivery WHERE c_id = ANY (%s::bigint[]));

-- name: owe_again
UPDATE pimail.t_delivery SET c_state = 'waiting', c_redirected = NULL, c_reason = NULL, c_changed = now()
WHERE c_id = ANY (%s::bigint[]) AND c_state = 'bounced';

-- name: withdraw
SELECT pimail.withdraw(%s::bigint[], 'cancelled', 'cancelled by hand');

-- name: dismiss
UPDATE pimail.t_delivery SET c_dismissed = true WHERE c_id = ANY (%s::bigint[]) AND c_state = 'bounced';

-- name: decline
UPDATE pimail.t_archive a
SET c_reason = coalesce(c_reason, 'cancelled by hand'), c_judged = c_judged || ARRAY(
    SELECT DISTINCT c_mapping FROM pimail.v_covered c WHERE c_archive = a.c_id AND NOT c.c_judged
)
WHERE c_id = ANY (%s::bigint[]);

-- name: close_jobs
-- The Redactor validates them. While a job has a reason, it does so without opening the message,
-- which may be one that it cannot bear.
UPDATE pimail.t_job j
SET c_due = now(), c_reason = CASE WHEN c_due IS NULL THEN 'cancelled, and yet to be closed' END
WHERE c_archive = ANY (%s::bigint[])
  AND NOT EXISTS (SELECT FROM pimail.t_delivery WHERE c_archive = j.c_archive AND c_state::text = 'waiting')
  AND NOT EXISTS (SELECT FROM pimail.v_covered WHERE c_archive = j.c_archive AND NOT c_judged);

-- name: relays
SELECT c_id, c_email, c_stopped, c_error
FROM pimail.t_relay JOIN pimail.t_mailbox ON c_id = c_mailbox ORDER BY c_email;

-- name: stop
UPDATE pimail.t_relay SET c_stopped = %s WHERE c_mailbox = ANY (%s::integer[]);

-- name: held
SELECT a.c_id, c_email, c_arrived, coalesce(c_sender, ''), c_subject, c_reason
FROM pimail.t_archive a
JOIN pimail.t_identity USING (c_id)
JOIN pimail.t_mailbox m ON m.c_id = a.c_mailbox
WHERE c_held AND c_dismissed = %(dismissed)s
  AND (%(mailbox)s::integer IS NULL OR a.c_mailbox = %(mailbox)s)
  AND strpos(lower(c_reason), lower(%(reason)s)) > 0
ORDER BY a.c_id DESC LIMIT %(limit)s;

-- name: release
UPDATE pimail.t_archive SET c_held = false, c_dismissed = false, c_released = true, c_reason = NULL
WHERE c_id = ANY (%s::bigint[]) AND c_held RETURNING c_id;

-- name: restore_held_deliveries
UPDATE pimail.t_delivery d SET c_state = 'waiting', c_reason = NULL, c_changed = now()
FROM pimail.t_mapping m
WHERE d.c_archive = ANY (%s::bigint[]) AND d.c_state::text = 'cancelled' AND d.c_reason = %s
  AND m.c_id = d.c_mapping AND d.c_address = ANY (m.c_newfrom || m.c_cc || m.c_bcc);

-- name: list_unroutable_ids
SELECT id FROM unnest(%s::bigint[]) id
WHERE NOT EXISTS (SELECT FROM pimail.t_delivery WHERE c_archive = id AND c_state::text = 'waiting')
  AND (
      SELECT true FROM pimail.v_covered JOIN pimail.t_mapping ON c_id = c_mapping
      WHERE c_archive = id AND NOT c_judged AND (NOT c_by_rule OR EXISTS (SELECT FROM pimail.t_rules))
      LIMIT 1
  ) IS NULL
ORDER BY id;

-- name: dismiss_held
UPDATE pimail.t_archive SET c_dismissed = true WHERE c_id = ANY (%s::bigint[]) AND c_held RETURNING c_id;

-- name: owe
INSERT INTO pimail.t_delivery (c_archive, c_mapping, c_request, c_address)
SELECT %(id)s, %(mapping)s, (SELECT nextval('pimail.ticket')), unnest(%(recipients)s::text[])
RETURNING c_id;
