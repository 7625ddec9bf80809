-- name: is_prepared
SELECT to_regclass('pimail.t_migration') IS NOT NULL;

-- name: applied
SELECT c_version FROM pimail.t_migration;

-- name: prepare
-- The lock keeps two commands from migrating at once.
SELECT pg_advisory_xact_lock(x'70696d00'::integer, 0);
CREATE SCHEMA IF NOT EXISTS pimail;
CREATE TABLE IF NOT EXISTS pimail.t_migration (
    c_version integer PRIMARY KEY,
    c_applied timestamptz NOT NULL DEFAULT now()
);

-- name: record
INSERT INTO pimail.t_migration (c_version) VALUES (%s);

-- name: find_live_daemon
SELECT c_host, c_pid FROM pimail.v_live_daemon LIMIT 1;
