-- Backup ownership, and what `queue cancel --before` needs to know after a restore.

ALTER TABLE pimail.t_backup
    DROP CONSTRAINT t_backup_pkey,
    ADD c_id bigint,  -- the creation order, which does not depend on any clock
    -- Identifies the home that wrote the file. '': a release that did not record it wrote the
    -- file from this database. NULL: the row was restored from a dump.
    ADD c_owner text,
    ADD c_fingerprint bytea;

-- A restore inserts the rows of t_backup and of t_migration in one transaction.
UPDATE pimail.t_backup b
SET c_id = (SELECT count(*) FROM pimail.t_backup WHERE c_made <= b.c_made),
    c_owner = CASE WHEN NOT EXISTS (SELECT FROM pimail.t_migration m WHERE m.xmin = b.xmin) THEN '' END;

ALTER TABLE pimail.t_backup ADD PRIMARY KEY (c_id), ALTER c_id ADD GENERATED ALWAYS AS IDENTITY;
SELECT setval(pg_get_serial_sequence('pimail.t_backup', 'c_id'), max(c_id)) FROM pimail.t_backup;

-- The recipients that the last restored backup could send to: their relay was running, and they
-- were not waiting for a certificate.
CREATE TABLE pimail.t_restored_route (
    c_mapping integer REFERENCES pimail.t_mapping ON DELETE CASCADE,
    c_address text,
    c_start timestamptz NOT NULL,  -- the mapping's, in the backup
    PRIMARY KEY (c_mapping, c_address)
);

-- Mail that was blocked in that backup, or that the user released, retried or forwarded while
-- sending was paused by the restore. The previous daemon is not assumed to have sent it.
CREATE TABLE pimail.t_restored_unsent (
    c_archive bigint NOT NULL REFERENCES pimail.t_archive ON DELETE CASCADE,
    c_delivery bigint  -- NULL: every delivery of the message
);

CREATE INDEX ON pimail.t_restored_unsent (c_archive);

-- Earlier releases lost this when they restored a backup.
REVOKE ALL ON FUNCTION pimail.eml FROM PUBLIC;

-- Extends the existing grants to newer objects. A role that may read v_message and call eml() may
-- read every stable view, and the role of config/tray-role.sql every relation that has no secret.
-- A migration that adds such an object calls it again.
CREATE FUNCTION pimail.update_grants() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        WITH reader AS (
            SELECT acl.grantee::regrole AS role
            FROM pg_class c, aclexplode(c.relacl) acl
            WHERE c.oid = 'pimail.v_message'::regclass AND acl.privilege_type = 'SELECT'
              AND acl.grantee NOT IN (0, c.relowner)
              AND has_function_privilege(acl.grantee, 'pimail.eml(bigint)', 'EXECUTE')
        ), tray AS (
            SELECT oid::regrole AS role FROM pg_roles
            WHERE rolname = 'pimail_tray' AND has_table_privilege(oid, 'pimail.t_archive', 'SELECT')
        ), relation AS (
            SELECT oid::regclass AS name, relname FROM pg_class
            WHERE relnamespace = 'pimail'::regnamespace AND relkind IN ('r', 'v')
        )
        SELECT format('GRANT SELECT ON %s TO %s', name, role) FROM reader, relation
        WHERE relname IN ('v_variant', 'v_outcome')
        UNION ALL
        SELECT format('GRANT SELECT ON %s TO %s', name, role) FROM tray, relation
        WHERE relname NOT IN ('t_credential', 't_signer')
        UNION ALL
        SELECT format('GRANT EXECUTE ON FUNCTION %s TO %s', p.oid::regprocedure, role)
        FROM (TABLE reader UNION TABLE tray) grantee, pg_proc p
        WHERE p.pronamespace = 'pimail'::regnamespace AND p.proname = 'rebuild_variant'
        UNION ALL
        SELECT format('GRANT INSERT ON pimail.t_restored_unsent TO %s', role) FROM tray
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;

SELECT pimail.update_grants();
