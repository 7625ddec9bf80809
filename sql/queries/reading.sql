-- name: unread
-- Fewest failures first, so that messages that always fail cannot block the rest.
SELECT u.c_folder, u.c_uid, u.c_size, u.c_reason, u.c_oversized, u.c_failures
FROM pimail.t_folder f JOIN pimail.t_unread u ON u.c_folder = f.c_id
WHERE f.c_mailbox = %s
ORDER BY u.c_failures, u.c_uid;

-- name: allowance
-- What a backlog may still download. A fifth of the provider's limit is left for new mail.
SELECT c_daily_bytes * 4 / 5 - (
    SELECT coalesce(sum(c_bytes), 0)::bigint FROM pimail.t_download
    WHERE c_mailbox = m.c_id AND c_hour > now() - interval '25 hours'
)
FROM pimail.t_mailbox m WHERE c_id = %s;

-- name: landmark
SELECT l.c_uid, i.c_code, i.c_recipe, l.c_size, l.c_arrived
FROM pimail.t_location l JOIN pimail.t_identity i ON i.c_id = l.c_identity
WHERE (l.c_folder, l.c_epoch, l.c_uid) = (%s, %s, %s);

-- name: known_codes
SELECT code FROM unnest(%b::text[]) code
WHERE (SELECT true FROM pimail.t_identity WHERE c_code = code LIMIT 1);

-- name: sightings
SELECT i.c_code, i.c_id, l.c_epoch, l.c_uid, l.c_size, l.c_arrived, l.c_sha256
FROM pimail.t_identity i, LATERAL (
    SELECT * FROM pimail.t_location WHERE c_identity = i.c_id OFFSET 0
) l
WHERE i.c_code = ANY (%b) AND l.c_folder = %s;

-- name: list_gmail_locations
-- An id that the folder already has is omitted: its UID is being read again because of a doubt.
SELECT DISTINCT ON (l.c_gmail_id) l.c_gmail_id::text, l.c_identity, l.c_size, l.c_sha256
FROM pimail.t_location l JOIN pimail.t_folder f ON f.c_id = l.c_folder
WHERE l.c_gmail_id = ANY (%(gmail_ids)s::numeric[]) AND f.c_mailbox = %(mailbox)s AND NOT EXISTS (
    SELECT FROM pimail.t_location
    WHERE c_gmail_id = l.c_gmail_id AND (c_folder, c_epoch) = (%(folder)s, %(epoch)s)
)
ORDER BY l.c_gmail_id, l.c_downloaded DESC;

-- name: settle
-- UIDs of an epoch that has ended meanwhile mean nothing in the new one.
UPDATE pimail.t_folder SET c_settled = c_settled + %s::int8multirange
WHERE c_id = %s AND c_epoch = %s;

-- name: forget_unread
DELETE FROM pimail.t_unread WHERE c_folder = %s AND %s::int8multirange @> c_uid;

-- name: remember_unread
INSERT INTO pimail.t_unread AS u (c_folder, c_uid, c_size, c_reason, c_oversized)
SELECT c_id, %(uid)s, %(size)s, %(reason)s, %(oversized)s FROM pimail.t_folder
WHERE c_id = %(folder)s AND NOT c_settled @> %(uid)s::bigint
ON CONFLICT (c_folder, c_uid) DO UPDATE
SET c_failures = u.c_failures + 1, c_reason = excluded.c_reason, c_oversized = excluded.c_oversized;

-- name: forget_locations
DELETE FROM pimail.t_location l
USING unnest(%b::integer[], %b::bigint[]) old (epoch, uid)
WHERE (l.c_folder, l.c_epoch, l.c_uid) = (%s, old.epoch, old.uid);

-- name: count_download
INSERT INTO pimail.t_download AS d (c_mailbox, c_hour, c_messages, c_bytes)
VALUES (%s, date_trunc('hour', now()), %s, %s)
ON CONFLICT (c_mailbox, c_hour) DO UPDATE
SET c_messages = d.c_messages + excluded.c_messages, c_bytes = d.c_bytes + excluded.c_bytes;

-- name: report_folder
-- UIDs have holes, so the number of unread UIDs is only an upper bound for the backlog.
UPDATE pimail.t_folder f SET c_error = %(error)s, c_backlog = CASE WHEN %(uids)s = 0 THEN 0 ELSE
    least(%(uids)s, greatest(1, %(messages)s - (
        SELECT count(*) FROM pimail.t_location WHERE c_folder = f.c_id AND c_epoch = f.c_epoch
    )))
END
WHERE c_id = %(folder)s;

-- name: report_mailbox
INSERT INTO pimail.t_health AS h (
    c_mailbox, c_checked, c_read, c_error, c_failing_since, c_refusals, c_login_due
)
VALUES (
    %(mailbox)s, now(), CASE WHEN %(good)s THEN now() END,
    %(error)s, CASE WHEN %(error)s::text IS NOT NULL THEN now() END,
    %(refusals)s, now() + nullif(%(wait)s::float8, 0) * interval '1 second'
)
ON CONFLICT (c_mailbox) DO UPDATE
SET c_checked = now(), c_read = coalesce(excluded.c_read, h.c_read), c_error = excluded.c_error,
    c_refusals = excluded.c_refusals, c_login_due = excluded.c_login_due,
    c_failing_since = CASE WHEN excluded.c_error IS NOT NULL THEN coalesce(h.c_failing_since, now()) END;
