-- Copies of pimail's own forwards, and what an erasure must not leave behind.
-- pimail/store/forward_copies.py verifies the existing mail, in the same transaction.

-- c_archive was verified to be a forward of c_original, or a bounce that returns one, in any mailbox.
-- t_archive.c_copy_of is set only for a forward in the mailbox that sent it.
CREATE TABLE pimail.t_forward_copy (
    c_archive bigint REFERENCES pimail.t_archive ON DELETE CASCADE,
    c_original bigint REFERENCES pimail.t_archive ON DELETE CASCADE,
    PRIMARY KEY (c_archive, c_original)
);

CREATE INDEX ON pimail.t_forward_copy (c_original);

-- The digests (pimail/mail/forward_digests.py) of the forwards of erased messages.
CREATE TABLE pimail.t_erased_forward (
    c_digest bytea PRIMARY KEY,
    c_reference text NOT NULL  -- the erasure's
);

-- A copy of an erased message's forward, which is erased as soon as no legal hold preserves it.
CREATE TABLE pimail.t_pending_erasure (
    c_archive bigint PRIMARY KEY REFERENCES pimail.t_archive ON DELETE CASCADE,
    c_reference text NOT NULL
);

-- What identifies an encrypted forward once its ciphertext is dropped.
ALTER TABLE pimail.t_redirected ADD c_outer_header bytea, ADD c_ciphertext_sha256 bytea;

CREATE FUNCTION pimail.digest_ciphertext() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    separator integer := position('\x0d0a0d0a'::bytea IN OLD.c_text);
BEGIN
    IF separator > 0 THEN
        NEW.c_outer_header := substring(OLD.c_text FOR separator + 3);
        NEW.c_ciphertext_sha256 := sha256(
            decode(encode(substring(OLD.c_text FROM separator + 4), 'escape'), 'base64')
        );
    END IF;
    RETURN NEW;
EXCEPTION WHEN data_exception THEN
    RETURN NEW;  -- a damaged row must not stop the purge
END $$;

CREATE TRIGGER digest_ciphertext BEFORE UPDATE OF c_text ON pimail.t_redirected
    FOR EACH ROW WHEN (NEW.c_encrypted AND NEW.c_text IS NULL)
    EXECUTE FUNCTION pimail.digest_ciphertext();

-- A copy is unlisted only while its original is in the archive to represent it.
CREATE FUNCTION pimail.unlink_orphaned_copies() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE pimail.t_archive SET c_copy_of = NULL WHERE c_copy_of = ANY (ARRAY(SELECT c_id FROM deleted));
    RETURN NULL;
END $$;

CREATE TRIGGER unlink_orphaned_copies AFTER DELETE ON pimail.t_archive REFERENCING OLD TABLE AS deleted
    EXECUTE FUNCTION pimail.unlink_orphaned_copies();

-- Listed messages are indexed, and unlisted copies are not.
CREATE FUNCTION pimail.sync_copy_index_queue() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.c_copy_of IS NULL THEN
        INSERT INTO pimail.t_unindexed (c_archive) VALUES (NEW.c_id) ON CONFLICT DO NOTHING;
    ELSE
        DELETE FROM pimail.t_unindexed WHERE c_archive = NEW.c_id;
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER sync_index_queue AFTER UPDATE OF c_copy_of ON pimail.t_archive
    FOR EACH ROW WHEN (OLD.c_copy_of IS DISTINCT FROM NEW.c_copy_of)
    EXECUTE FUNCTION pimail.sync_copy_index_queue();

-- Replaces a pattern in every error, reason and event text, except those of preserved messages.
CREATE FUNCTION pimail.redact_diagnostics(pattern text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    diagnostic record;
BEGIN
    FOR diagnostic IN
        SELECT c.oid::regclass AS table_id, a.attname, (
            SELECT attname FROM pg_attribute
            WHERE attrelid = c.oid AND attname = CASE c.relname WHEN 't_archive' THEN 'c_id' ELSE 'c_archive' END
        ) AS id_column
        FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid
        WHERE c.relnamespace = 'pimail'::regnamespace AND c.relkind = 'r' AND a.atttypid = 'text'::regtype
          AND (a.attname IN ('c_error', 'c_reason') OR (c.relname, a.attname) = ('t_event', 'c_text'))
        ORDER BY c.relname
    LOOP
        EXECUTE format(
            $sql$UPDATE %1$s t SET %2$I = regexp_replace(%2$I, $1, '[erased]', 'gi') WHERE %2$I ~* $1 %3$s$sql$,
            diagnostic.table_id, diagnostic.attname,
            'AND NOT EXISTS (SELECT FROM pimail.v_preserved WHERE c_archive = t.' || diagnostic.id_column || ')'
        ) USING pattern;
    END LOOP;
END $$;

-- ANALYZE copies sample values into pg_statistic, where they outlive their rows. These are the
-- columns that can hold text from mail and still have or gather statistics: errors, reasons, and
-- the columns of t_archive, t_blob and the tables that refer to them, except digests and states.
CREATE VIEW pimail.v_sampled_column AS
WITH RECURSIVE mail_table (id) AS (
    VALUES ('pimail.t_archive'::regclass::oid), ('pimail.t_blob'::regclass::oid)
    UNION
    SELECT conrelid FROM pg_constraint JOIN mail_table ON confrelid = id
    WHERE connamespace = 'pimail'::regnamespace
)
SELECT c.relname::text AS c_table, a.attname::text AS c_column
FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid
WHERE c.relnamespace = 'pimail'::regnamespace AND c.relkind = 'r' AND a.attnum > 0 AND NOT a.attisdropped
  AND (c.oid IN (SELECT id FROM mail_table) OR a.attname IN ('c_error', 'c_reason'))
  AND a.atttypid = ANY ('{text, text[], bytea, bytea[], tsvector, jsonb, real[]}'::regtype[])
  AND a.attname <> ALL ('{c_hdrcrc, c_sha256, c_blob, c_key, c_state}')
  AND (a.attstattarget IS DISTINCT FROM 0 OR EXISTS (
      SELECT FROM pg_stats s WHERE (s.schemaname, s.tablename, s.attname) = ('pimail', c.relname, a.attname)
  ));

-- Stops and deletes the statistics of a table's columns. Before PostgreSQL 18, an owner who is no
-- superuser can delete them only by changing a column to the type that it has. That rewrites no row,
-- but it resets the column's storage options, and no view or trigger may depend on the column meanwhile.
CREATE FUNCTION pimail.delete_statistics(table_name text, column_names text[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    table_id regclass := format('pimail.%I', table_name);
    sampled_numbers smallint[] := ARRAY(
        SELECT a.attnum FROM pg_attribute a JOIN pg_stats s USING (attname)
        WHERE a.attrelid = table_id AND attname = ANY (column_names)
          AND (s.schemaname, s.tablename) = ('pimail', table_name)
    );
    before_statements text[];
    after_statements text[];
    statement text;
BEGIN
    WITH dependent AS (
        SELECT classid, objid FROM pg_depend
        WHERE refclassid = 'pg_class'::regclass AND refobjid = table_id AND refobjsubid = ANY (sampled_numbers)
    ), step (before_statement, after_statement) AS (
        SELECT format('DROP TRIGGER %I ON %s', tgname, tgrelid::regclass), pg_get_triggerdef(oid)
        FROM pg_trigger WHERE (tableoid, oid) IN (SELECT * FROM dependent)
        UNION ALL
        -- A view is replaced by a stub, not dropped: it keeps its grants and its own dependents.
        SELECT prefix || 'SELECT ' || (
            SELECT string_agg(concat(
                'NULL::', format_type(atttypid, atttypmod),
                ' COLLATE ' || nullif(attcollation, 0)::regcollation, ' AS ', quote_ident(attname)
            ), ', ' ORDER BY attnum) FROM pg_attribute WHERE attrelid = v.oid AND attnum > 0
        ), prefix || pg_get_viewdef(v.oid)
        FROM pg_rewrite r JOIN pg_class v ON v.oid = r.ev_class AND v.relkind = 'v',
        concat('CREATE OR REPLACE VIEW ', v.oid::regclass,
               ' WITH (' || array_to_string(v.reloptions, ', ') || ')', ' AS ') prefix
        WHERE (r.tableoid, r.oid) IN (SELECT * FROM dependent)
    )
    SELECT array_agg(before_statement), array_agg(after_statement)
    INTO before_statements, after_statements FROM step;

    FOREACH statement IN ARRAY before_statements || ARRAY(
        SELECT unnest(statements) FROM (
            SELECT ARRAY[
                'ALTER TABLE ' || table_id || ' ' || string_agg(concat(
                    'ALTER ', quote_ident(attname), ' TYPE ', format_type(atttypid, atttypmod),
                    ' COLLATE ' || nullif(attcollation, 0)::regcollation
                ), ', '),
                'ALTER TABLE ' || table_id || ' ' || string_agg(format(
                    'ALTER %1$I SET STORAGE %2$s, ALTER %1$I SET COMPRESSION %3$s', attname,
                    CASE attstorage WHEN 'e' THEN 'EXTERNAL' WHEN 'm' THEN 'MAIN' ELSE 'EXTENDED' END,
                    CASE attcompression WHEN 'l' THEN 'lz4' WHEN 'p' THEN 'pglz' ELSE 'DEFAULT' END
                ), ', ')
            ] AS statements
            FROM pg_attribute WHERE attrelid = table_id AND attnum = ANY (sampled_numbers)
            HAVING count(*) > 0
        ) alteration
    ) || after_statements || ARRAY(
        SELECT format('ALTER TABLE %s ALTER %I SET STATISTICS 0', table_id, unnest(column_names))
    ) LOOP
        EXECUTE statement;
    END LOOP;
END $$;

-- Returns the errors, one for each table that keeps its statistics. It changes nothing, and takes
-- no lock, unless a column was added or sampled since its last call.
CREATE FUNCTION pimail.delete_mail_statistics() RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    sampled record;
BEGIN
    FOR sampled IN SELECT c_table, array_agg(c_column) AS c_columns FROM pimail.v_sampled_column GROUP BY 1
    LOOP
        BEGIN
            PERFORM pimail.delete_statistics(sampled.c_table, sampled.c_columns);
        EXCEPTION WHEN insufficient_privilege OR feature_not_supported THEN
            RETURN NEXT format('%s: %s', sampled.c_table, SQLERRM);
        END;
    END LOOP;
END $$;

SELECT pimail.delete_mail_statistics();
