-- name: id
SELECT c_id FROM pimail.t_mailbox WHERE c_email = %s;

-- name: addresses
SELECT c_email FROM pimail.t_mailbox ORDER BY c_email;

-- name: ensure
INSERT INTO pimail.t_mailbox (c_email, c_from) VALUES (%(address)s, %(address)s)
ON CONFLICT (c_email) DO NOTHING;

-- name: lock
-- One command at a time changes a mailbox's set-up. Archiving, which only refers to the row, goes on.
SELECT FROM pimail.t_mailbox WHERE c_id = %s FOR NO KEY UPDATE;

-- name: load
SELECT c_email, c_from, c_imap, c_ca, c_provider, c_all_folders, c_daily_bytes,
       replace(c_lifetime::text, 'mon', 'month'), c_after, c_after_days, c_after_folder,
       c_url, coalesce(c_connections, %(connections)s), c_per_minute, c_per_hour, c_per_day
FROM pimail.t_mailbox
LEFT JOIN pimail.t_relay ON c_mailbox = c_id
WHERE c_id = %(id)s;

-- name: save
UPDATE pimail.t_mailbox
SET c_from = %(sender)s, c_imap = %(imap)s, c_ca = %(ca)s, c_provider = %(provider)s,
    c_all_folders = %(all_folders)s, c_daily_bytes = %(daily_bytes)s,
    c_lifetime = %(keep)s::interval, c_after = %(after)s, c_after_days = %(after_days)s,
    c_after_folder = %(after_folder)s
WHERE c_id = %(id)s;

-- name: save_relay
-- A pause that the user asked for (c_stopped) stays.
INSERT INTO pimail.t_relay (c_mailbox, c_url, c_connections, c_per_minute, c_per_hour, c_per_day)
VALUES (%(id)s, %(smtp)s, %(connections)s, %(per_minute)s, %(per_hour)s, %(per_day)s)
ON CONFLICT (c_mailbox) DO UPDATE
SET c_url = excluded.c_url, c_connections = excluded.c_connections,
    c_per_minute = excluded.c_per_minute, c_per_hour = excluded.c_per_hour,
    c_per_day = excluded.c_per_day;

-- name: drop_relay
DELETE FROM pimail.t_relay WHERE c_mailbox = %(id)s;

-- name: unpause_relay
UPDATE pimail.t_relay
SET c_paused_until = NULL, c_failures = 0, c_error = NULL, c_failing_since = NULL
WHERE c_mailbox = %s;

-- name: stopped
SELECT c_stopped FROM pimail.t_relay WHERE c_mailbox = %s;

-- name: forget_health
DELETE FROM pimail.t_health WHERE c_mailbox = %s;

-- name: drop_signer
DELETE FROM pimail.t_signer WHERE c_mailbox = %s;

-- name: watch
UPDATE pimail.t_folder SET c_watched = NOT c_watched
WHERE c_mailbox = %(id)s AND NOT c_imported AND c_watched <> (c_id = ANY (%(watched)s));

-- name: archived
-- Subtracting the few copies lets an index alone count the rest.
SELECT count(*) - (SELECT count(*) FROM pimail.t_archive WHERE c_mailbox = %(id)s AND c_copy_of IS NOT NULL)
FROM pimail.t_archive WHERE c_mailbox = %(id)s;

-- name: unsent
SELECT count(*)
FROM pimail.t_delivery d
JOIN pimail.t_archive a ON a.c_id = d.c_archive
WHERE a.c_mailbox = %s AND d.c_state IN ('waiting', 'queued', 'refused');

-- name: is_shorter
SELECT coalesce(%(new)s::interval < %(old)s::interval, true);

-- name: older_than
SELECT count(*)
FROM pimail.t_archive a
JOIN pimail.t_mailbox m ON m.c_id = a.c_mailbox
WHERE m.c_email = %(address)s AND now() - %(keep)s::interval > ALL (a.c_dates);
