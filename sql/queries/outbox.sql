-- name: relays
-- Those that may send now, with what their rate limits still allow.
SELECT m.c_id, m.c_email, r.c_url, m.c_ca, m.c_provider, r.c_connections, r.c_failures,
       ARRAY(SELECT unnest(c_newfrom || c_cc || c_bcc) FROM pimail.t_mapping WHERE c_oldfrom = m.c_id),
       least(
           CASE WHEN c_per_minute IS NOT NULL THEN c_per_minute - (
               SELECT count(*) FROM pimail.t_redirected
               WHERE c_mailbox = m.c_id AND c_tried > now() - interval '1 minute'
           ) END,
           CASE WHEN c_per_hour IS NOT NULL THEN c_per_hour - (
               SELECT count(*) FROM pimail.t_redirected
               WHERE c_mailbox = m.c_id AND c_tried > now() - interval '1 hour'
           ) END
       ),
       c_per_day,
       CASE WHEN c_per_day IS NULL THEN 0 ELSE (
           SELECT coalesce(sum((
               SELECT count(*) FROM pimail.t_delivery
               WHERE c_redirected = o.c_id AND c_state IN ('sent', 'bounced')
           )), 0)::bigint
           FROM pimail.t_redirected o WHERE c_mailbox = m.c_id AND c_tried > now() - interval '1 day'
       ) END
FROM pimail.t_relay r JOIN pimail.t_mailbox m ON m.c_id = r.c_mailbox
WHERE m.c_id = ANY (%s::integer[]) AND c_stopped IS NULL AND coalesce(c_paused_until <= now(), true)
  AND (
      SELECT true FROM pimail.t_redirected
      WHERE c_mailbox = m.c_id AND c_sent IS NULL AND NOT c_signaled AND c_due <= now()
      ORDER BY c_try + c_stalls, c_id LIMIT 1
  );

-- name: due
-- Fewest failures first, so that messages that always fail cannot block the rest.
WITH due AS MATERIALIZED (
    SELECT *, row_number() OVER queue AS place, sum(c_size) OVER queue - c_size AS bytes_before
    FROM (
        SELECT * FROM pimail.t_redirected
        WHERE c_mailbox = %(mailbox)s AND c_sent IS NULL AND NOT c_signaled AND c_due <= now()
          AND c_try < %(max_tries)s AND c_uncertain < %(max_uncertain)s
          AND c_id <> ALL (%(taken)b::bigint[])
        ORDER BY c_try + c_stalls, c_id LIMIT %(rows)s
    ) first
    WINDOW queue AS (ORDER BY c_try + c_stalls, c_id)
)
SELECT o.c_id, o.c_archive, o.c_sender, o.c_try, o.c_stalls, o.c_uncertain, o.c_notice,
       substring(o.c_text FOR %(slice)s), length(o.c_text), o.c_splices, d.*,
       o.c_variant, CASE o.c_variant
           WHEN 0 THEN (SELECT c_sha256 FROM pimail.t_archive WHERE c_id = o.c_archive)
           ELSE (SELECT c_sha256 FROM pimail.t_variant WHERE (c_archive, c_number) = (o.c_archive, o.c_variant))
       END
FROM due o, LATERAL (
    SELECT array_agg(c_id ORDER BY c_id), array_agg(c_address ORDER BY c_id),
           bool_or(c_stale), bool_and(c_seven_bit)
    FROM pimail.v_queued WHERE c_redirected = o.c_id HAVING count(*) > 0
) d
WHERE bytes_before < %(bytes)s
ORDER BY place;

-- name: text_slice
SELECT substring(c_text FROM %s FOR %s) FROM pimail.t_redirected WHERE c_id = %s;

-- name: advance
SELECT CASE WHEN %(sent)s::bigint IS NOT NULL THEN pimail.record_sent(%(sent)s, %(accepted)b::bigint[]) END,
       CASE WHEN %(next)s::bigint IS NOT NULL THEN pimail.begin_attempt(%(daemon)s, %(next)s, %(to)b::bigint[]) END;

-- name: recompose
SELECT pimail.withdraw(%(deliveries)s::bigint[], 'waiting', %(reason)s);

-- name: note_needs
UPDATE pimail.t_delivery
SET c_size_limit = least(c_size_limit, %(size_limit)s::bigint), c_seven_bit = c_seven_bit OR %(seven_bit)s
WHERE c_id = ANY (%(deliveries)s::bigint[]);

-- name: record_try
UPDATE pimail.t_redirected
SET c_sending = false, c_tried = now(), c_try = %(tries)s,
    c_uncertain = greatest(c_uncertain, %(uncertain)s), c_error = %(error)s, c_due = now() + %(seconds)s * interval '1 second'
WHERE c_id = %(id)s AND num_nulls(c_sent) = 1;  -- as in record_sent

-- name: record_refusals
UPDATE pimail.t_delivery
SET c_state = CASE WHEN permanent THEN 'refused' ELSE c_state END, c_reason = reason, c_changed = now()
FROM unnest(%s::bigint[], %s::text[], %s::boolean[]) f (id, reason, permanent)
WHERE c_id = id AND c_state::text = 'queued';

-- name: record_stall
UPDATE pimail.t_redirected SET c_sending = false, c_stalls = c_stalls + 1 WHERE c_id = %s;

-- name: give_up
UPDATE pimail.t_redirected o SET c_signaled = true
WHERE c_mailbox = ANY (%(mailboxes)s::integer[]) AND c_sent IS NULL AND c_try + c_stalls > 0
  AND NOT c_signaled AND NOT c_sending AND (
      c_try >= %(max_tries)s OR c_uncertain >= %(max_uncertain)s
      OR (SELECT true FROM pimail.v_queued WHERE c_redirected = o.c_id LIMIT 1) IS NULL
  )
RETURNING c_archive, c_try, c_error;

-- name: pause
-- Connections that fail together count as one failure.
UPDATE pimail.t_relay
SET c_paused_until = now() + %(seconds)s * interval '1 second', c_failures = c_failures + 1,
    c_error = %(error)s, c_failing_since = coalesce(c_failing_since, now()),
    c_login_refused = %(login)s
WHERE c_mailbox = %(mailbox)s AND c_url = %(url)s AND coalesce(c_paused_until <= now(), true);

-- name: recover
UPDATE pimail.t_relay SET c_paused_until = NULL, c_failures = 0, c_error = NULL, c_failing_since = NULL
WHERE c_mailbox = %s AND c_failures > 0 AND coalesce(c_paused_until <= now(), true);

-- name: failing_with_no_mail
SELECT c_mailbox FROM pimail.t_relay r
WHERE c_mailbox = ANY (%s::integer[]) AND c_failures > 0 AND NOT EXISTS (
    SELECT FROM pimail.t_redirected WHERE c_mailbox = r.c_mailbox AND c_sent IS NULL AND NOT c_signaled
);
