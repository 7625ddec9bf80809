-- name: extensions
-- Those that pimail's own objects use. A dump of one schema leaves extensions out unless told.
SELECT DISTINCT e.extname::text
FROM pg_extension e
JOIN pg_depend member ON member.refobjid = e.oid AND member.deptype = 'e'
JOIN pg_depend used ON used.refclassid = member.classid AND used.refobjid = member.objid
WHERE (pg_identify_object(used.classid, used.objid, 0)).schema = 'pimail';

-- name: record
INSERT INTO pimail.t_backup (c_made, c_path, c_size, c_owner, c_fingerprint)
VALUES (%s, %s, %s, %s, %s) RETURNING c_id;

-- name: list_backups
SELECT c_id, c_path, c_size, c_owner, c_fingerprint FROM pimail.t_backup ORDER BY c_id DESC;

-- name: list_parameters
SELECT lower(name) FROM pg_settings;

-- name: reset_parameters
RESET ALL;

-- name: rename_schema
-- Only in a transaction that is rolled back. It locks no table, and no other session sees it.
ALTER SCHEMA pimail RENAME TO pimail_before_restore_check;

-- name: list_data_tables
-- Every table but those that a home fills before it is configured.
SELECT relname::text FROM pg_class
WHERE relnamespace = to_regnamespace('pimail') AND relkind IN ('r', 'p')
  AND relname NOT IN ('t_migration', 't_backup', 't_daemon', 't_last_start', 't_model')
ORDER BY relname <> 't_mailbox', relname;

-- name: lock_table
LOCK pimail.{table};

-- name: has_rows
SELECT true FROM pimail.{table} LIMIT 1;

-- name: list_external_dependents
-- The objects in other schemas that DROP SCHEMA pimail CASCADE would also drop.
SELECT DISTINCT pg_describe_object(classid, objid, 0) FROM pg_depend
WHERE deptype = 'n' AND (pg_identify_object(refclassid, refobjid, 0)).schema = 'pimail'
  AND (pg_identify_object_as_address(classid, objid, 0)).object_names[1] !~ '^pimail($|\.)'
ORDER BY 1;

-- name: drop_schema
DROP SCHEMA IF EXISTS pimail CASCADE;

-- name: record_restored_state
UPDATE pimail.t_backup SET c_owner = NULL;
UPDATE pimail.t_mailbox SET c_purge_paused = true WHERE c_lifetime IS NOT NULL;
DELETE FROM pimail.t_restored_route;
DELETE FROM pimail.t_restored_unsent;
INSERT INTO pimail.t_restored_route (c_mapping, c_address, c_start)
SELECT DISTINCT m.c_id, address, m.c_start
FROM pimail.t_mapping m
JOIN pimail.t_relay relay ON relay.c_mailbox = m.c_oldfrom
CROSS JOIN unnest(m.c_newfrom || m.c_cc || m.c_bcc) address
LEFT JOIN pimail.find_recipient(address) r ON true
WHERE relay.c_stopped IS NULL AND relay.c_error IS NULL
  AND (r.c_certificate IS NOT NULL OR r.c_address IS NULL AND NOT m.c_encrypt);
INSERT INTO pimail.t_restored_unsent (c_archive, c_delivery)
SELECT j.c_archive, d.c_id
FROM pimail.t_job j
LEFT JOIN pimail.t_delivery d ON d.c_archive = j.c_archive AND d.c_state = 'waiting'
WHERE j.c_reason IS NOT NULL;

-- name: stop_relays
UPDATE pimail.t_relay SET c_stopped = %s;
