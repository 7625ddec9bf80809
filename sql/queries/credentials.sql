-- name: load
-- SMTP uses the IMAP row unless it has its own.
SELECT c_protocol, c_user, c_kind, c_secret, c_plaintext_url
FROM pimail.t_credential
WHERE c_mailbox = %(mailbox)s AND c_protocol IN (%(protocol)s, 'imap')
ORDER BY c_protocol = %(protocol)s DESC LIMIT 1;

-- name: lock
SELECT FROM pimail.t_credential WHERE c_mailbox = %s ORDER BY c_protocol FOR UPDATE;

-- name: summaries
SELECT c_protocol, c_user, c_kind FROM pimail.t_credential WHERE c_mailbox = %s ORDER BY c_protocol;

-- name: save
INSERT INTO pimail.t_credential (c_mailbox, c_protocol, c_user, c_kind, c_secret)
VALUES (%s, %s, %s, %s, %s)
ON CONFLICT (c_mailbox, c_protocol) DO UPDATE
SET c_user = excluded.c_user, c_kind = excluded.c_kind, c_secret = excluded.c_secret, c_given = now();

-- name: renew
UPDATE pimail.t_credential SET c_secret = %s WHERE c_mailbox = %s AND c_protocol = %s;

-- name: save_plaintext_url
-- Only on the row that serves SMTP: consent for the relay's own login is none for the IMAP one.
UPDATE pimail.t_credential SET c_plaintext_url = CASE WHEN c_protocol = (
    SELECT max(c_protocol) FROM pimail.t_credential WHERE c_mailbox = %(mailbox)s
) THEN %(url)s::text END
WHERE c_mailbox = %(mailbox)s;

-- name: drop
DELETE FROM pimail.t_credential WHERE c_mailbox = %s AND c_protocol = %s;
