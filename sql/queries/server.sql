-- name: describe
SELECT current_setting('server_version_num')::integer / 10000, current_setting('server_encoding'),
       current_database()::text;

-- name: any_secret
SELECT c_secret FROM pimail.t_credential LIMIT 1;

-- name: list_secrets
SELECT c_secret FROM pimail.t_credential UNION ALL SELECT c_key FROM pimail.t_signer;

-- name: has_schema
SELECT to_regclass('pimail.t_migration') IS NOT NULL;

-- name: has_mailboxes
SELECT EXISTS (SELECT FROM pimail.t_mailbox);

-- name: has_daemon
SELECT EXISTS (SELECT FROM pimail.v_live_daemon);

-- name: count_messages
SELECT count(*) FROM pimail.t_archive;

-- name: analyze
ANALYZE;
