-- Standing legal holds: a stored query that also covers later mail.
--
-- Only pimail can evaluate a query (pimail/store/standing_holds.py). Triggers therefore enqueue each
-- message whose searchable values change, and a message cannot be deleted while it is enqueued.

CREATE TABLE pimail.t_standing_hold (
    c_id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    c_name text NOT NULL CHECK (c_name <> ''),  -- its matches get this name in t_legal_hold
    c_query text NOT NULL,
    -- Each date of the query, with the instant at which it began in the operator's time zone.
    c_day_starts jsonb NOT NULL,
    c_since timestamptz NOT NULL DEFAULT now(),
    c_folder_ids integer[] NOT NULL DEFAULT '{}',  -- the folders that the query has named so far
    c_needs_scan boolean NOT NULL DEFAULT true,  -- true: every message awaits evaluation
    c_error text  -- why the last evaluation failed
);

-- No unique key on the message: a change that commits during an evaluation must leave its own row.
-- No foreign key to t_archive: the indexer must not wait for a purge.
CREATE TABLE pimail.t_hold_queue (
    c_id bigint GENERATED ALWAYS AS IDENTITY,
    c_hold integer REFERENCES pimail.t_standing_hold ON DELETE CASCADE,
    c_archive bigint NOT NULL,
    PRIMARY KEY (c_hold, c_id)
);

CREATE INDEX ON pimail.t_hold_queue (c_archive);

-- Evaluated without a result, because the index lacks some of the message's text.
CREATE TABLE pimail.t_hold_undecided (
    c_archive bigint CONSTRAINT undecided_legal_hold REFERENCES pimail.t_archive,
    c_hold integer REFERENCES pimail.t_standing_hold ON DELETE CASCADE,
    PRIMARY KEY (c_archive, c_hold)
);

-- Released individually, so a later evaluation must not hold it again.
CREATE TABLE pimail.t_hold_exclusion (
    c_archive bigint REFERENCES pimail.t_archive ON DELETE CASCADE,
    c_hold integer REFERENCES pimail.t_standing_hold ON DELETE CASCADE,
    PRIMARY KEY (c_archive, c_hold)
);

-- Placing a hold takes both advisory locks exclusively, so each other transaction either commits
-- before the hold's first scan or sees the hold. It takes 'purge' first: while it waits for a long
-- purge, archiving continues.
CREATE FUNCTION pimail.lock_holds(scope text, is_exclusive boolean DEFAULT false) RETURNS void
LANGUAGE sql RETURN CASE WHEN is_exclusive
    THEN pg_advisory_xact_lock(x'70696d68'::integer, array_position(ARRAY['purge', 'write'], scope))
    ELSE pg_advisory_xact_lock_shared(x'70696d68'::integer, array_position(ARRAY['purge', 'write'], scope))
END;

-- The trigger's argument names the column with the message's id. A statement trigger calls its
-- transition table "changed". SECURITY DEFINER, because the tray's role updates t_archive.
CREATE FUNCTION pimail.enqueue_for_holds() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    hold_ids integer[];
    message_ids bigint[];
BEGIN
    PERFORM pimail.lock_holds('write');
    hold_ids := ARRAY(SELECT c_id FROM pimail.t_standing_hold ORDER BY c_id FOR KEY SHARE);
    IF hold_ids = '{}' THEN
        RETURN NULL;
    ELSIF TG_LEVEL = 'STATEMENT' THEN
        EXECUTE format('SELECT array_agg(%I) FROM changed', TG_ARGV[0]) INTO message_ids;
    ELSIF TG_ARGV[0] = 'c_document' THEN
        message_ids := ARRAY(SELECT c_archive FROM pimail.t_file WHERE c_document = NEW.c_id);
    ELSE
        EXECUTE format('SELECT ARRAY[($1).%I]', TG_ARGV[0]) INTO message_ids USING NEW;
    END IF;
    INSERT INTO pimail.t_hold_queue (c_hold, c_archive)
    SELECT hold_id, c_id FROM pimail.t_archive, unnest(hold_ids) hold_id WHERE c_id = ANY (message_ids);
    IF FOUND THEN
        PERFORM pg_notify('pimail', 'holds');
    END IF;
    RETURN NULL;
END $$;

-- Or any role could run it as the owner, from a trigger on a table of its own.
REVOKE ALL ON FUNCTION pimail.enqueue_for_holds FROM PUBLIC;

-- A new message gets its first location in the transaction that archives it.
CREATE TRIGGER enqueue_for_holds AFTER INSERT ON pimail.t_location
    REFERENCING NEW TABLE AS changed EXECUTE FUNCTION pimail.enqueue_for_holds('c_identity');
CREATE TRIGGER enqueue_update_for_holds AFTER UPDATE OF c_folder, c_identity ON pimail.t_location
    FOR EACH ROW WHEN ((OLD.c_folder, OLD.c_identity) <> (NEW.c_folder, NEW.c_identity))
    EXECUTE FUNCTION pimail.enqueue_for_holds('c_identity');
CREATE TRIGGER enqueue_for_holds AFTER INSERT ON pimail.t_variant
    REFERENCING NEW TABLE AS changed EXECUTE FUNCTION pimail.enqueue_for_holds('c_archive');
CREATE TRIGGER enqueue_update_for_holds AFTER UPDATE ON pimail.t_archive FOR EACH ROW WHEN (
    OLD.c_date <> NEW.c_date OR OLD.c_dates <> NEW.c_dates OR OLD.c_held <> NEW.c_held
    OR OLD.c_addresses <> NEW.c_addresses OR OLD.c_bcc <> NEW.c_bcc
    OR OLD.c_copy_of IS DISTINCT FROM NEW.c_copy_of
) EXECUTE FUNCTION pimail.enqueue_for_holds('c_id');
CREATE TRIGGER enqueue_for_holds AFTER DELETE ON pimail.t_unindexed
    REFERENCING OLD TABLE AS changed EXECUTE FUNCTION pimail.enqueue_for_holds('c_archive');
CREATE TRIGGER enqueue_for_holds AFTER UPDATE OF c_state ON pimail.t_document
    FOR EACH ROW WHEN (NEW.c_state <> 'waiting') EXECUTE FUNCTION pimail.enqueue_for_holds('c_document');

-- A rename changes what folder: and mailbox: match, for any number of messages.
CREATE FUNCTION pimail.request_hold_scan() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pimail.lock_holds('write');
    UPDATE pimail.t_standing_hold SET c_needs_scan = true
    WHERE TG_TABLE_NAME = 't_mailbox' OR c_folder_ids <> '{}' OR c_needs_scan;
    PERFORM pg_notify('pimail', 'holds');
    RETURN NULL;
END $$;

CREATE TRIGGER request_hold_scan AFTER UPDATE ON pimail.t_folder
    FOR EACH ROW WHEN (OLD.c_name <> NEW.c_name) EXECUTE FUNCTION pimail.request_hold_scan();
CREATE TRIGGER request_hold_scan AFTER UPDATE ON pimail.t_mailbox
    FOR EACH ROW WHEN (OLD.c_email <> NEW.c_email) EXECUTE FUNCTION pimail.request_hold_scan();

-- The messages that a standing hold may cover. The same pair can be listed several times.
CREATE VIEW pimail.v_hold_pending AS
SELECT c_archive, c_hold, 'not evaluated' AS c_cause FROM pimail.t_hold_queue
UNION ALL
SELECT a.c_id, h.c_id, 'not evaluated' FROM pimail.t_archive a, pimail.t_standing_hold h
WHERE h.c_needs_scan AND EXISTS (SELECT FROM pimail.t_standing_hold WHERE c_needs_scan)
UNION ALL
SELECT c_archive, c_hold, 'text not searched' FROM pimail.t_hold_undecided;

-- The messages that neither a purge nor an erasure takes. c_pending is NULL for a decided hold.
-- The filed copy of a forward shares the holds of its original.
CREATE VIEW pimail.v_preserved AS
WITH direct AS NOT MATERIALIZED (
    SELECT c_archive, c_name, NULL::text AS c_pending FROM pimail.t_legal_hold
    UNION ALL
    SELECT c_archive, c_name, c_cause
    FROM pimail.v_hold_pending JOIN pimail.t_standing_hold ON c_id = c_hold
)
SELECT * FROM direct
UNION ALL
SELECT c_id, c_name, c_pending FROM direct JOIN pimail.t_archive ON c_copy_of = c_archive;

CREATE OR REPLACE VIEW pimail.v_protected AS
SELECT c_archive, 'legal hold' || coalesce(' (' || c_pending || ')', '') AS c_cause
FROM pimail.v_preserved
UNION ALL
SELECT c_archive, 'locked' FROM pimail.t_job
UNION ALL
SELECT c_archive, 'unsent forward' FROM pimail.t_delivery
WHERE c_state IN ('waiting', 'queued', 'refused');

-- What the foreign keys of t_legal_hold and t_hold_undecided do for evaluated messages.
CREATE FUNCTION pimail.reject_unevaluated_delete() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pimail.lock_holds('write');
    IF EXISTS (SELECT FROM deleted) AND (
        EXISTS (SELECT FROM pimail.t_standing_hold WHERE c_needs_scan)
        OR EXISTS (SELECT FROM deleted d JOIN pimail.t_hold_queue q ON q.c_archive = d.c_id)
    ) THEN
        RAISE 'a message cannot be deleted before every standing legal hold has evaluated it'
        USING ERRCODE = 'integrity_constraint_violation', HINT = 'Run: pimail legal-hold list';
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER reject_unevaluated AFTER DELETE ON pimail.t_archive REFERENCING OLD TABLE AS deleted
    EXECUTE FUNCTION pimail.reject_unevaluated_delete();

-- Separate from pimail.purge, whose plan_cache_mode would replan every foreign key for every row.
CREATE FUNCTION pimail.delete_messages(message_ids bigint[]) RETURNS integer
LANGUAGE sql SET plan_cache_mode = auto AS $$
    WITH deleted AS (DELETE FROM pimail.t_archive WHERE c_id = ANY (message_ids) RETURNING 1)
    SELECT count(*)::integer FROM deleted
$$;

-- Set by a restore, since the backup lacks the legal holds that were placed after it.
ALTER TABLE pimail.t_mailbox ADD c_purge_paused boolean NOT NULL DEFAULT false;

-- The purge, for the daemon, `pimail purge` and pg_cron alike. Returns the number of deleted
-- messages. It also drops the ciphertext of forwards that were sent ciphertext_days ago. Without
-- at_most it takes all that is due, since pg_cron will not call again before its next run.
CREATE OR REPLACE FUNCTION pimail.purge(
    unvalidated_weeks integer, ciphertext_days integer DEFAULT 7, at_most integer DEFAULT NULL
) RETURNS integer LANGUAGE plpgsql SET plan_cache_mode = force_custom_plan SET jit = off AS $$
DECLARE
    expired_ids bigint[];
    copy_ids bigint[];
BEGIN
    PERFORM pimail.lock_holds('purge');
    UPDATE pimail.t_redirected SET c_text = NULL WHERE c_id = ANY (ARRAY(
        SELECT c_id FROM pimail.t_redirected
        WHERE c_encrypted AND c_text IS NOT NULL
          AND c_sent < now() - ciphertext_days * interval '1 day'
        LIMIT at_most FOR NO KEY UPDATE SKIP LOCKED
    ));

    -- A transaction that adds a job, a hold or a forward has a lock on the message, so it is skipped.
    expired_ids := ARRAY(
        SELECT c_id FROM pimail.t_archive
        WHERE c_id IN (SELECT * FROM pimail.expired(unvalidated_weeks))
          AND c_mailbox <> ALL (ARRAY(SELECT m.c_id FROM pimail.t_mailbox m WHERE c_purge_paused))
          AND NOT EXISTS (SELECT FROM pimail.v_protected WHERE c_archive = c_id)
        LIMIT at_most FOR UPDATE SKIP LOCKED
    );
    copy_ids := ARRAY(
        SELECT c_id FROM pimail.t_archive WHERE c_copy_of = ANY (expired_ids) FOR UPDATE SKIP LOCKED
    );
    -- Tested again, to see what was committed between the first query's snapshot and its locks.
    RETURN pimail.delete_messages(ARRAY(
        WITH protected AS MATERIALIZED (
            SELECT c_archive FROM pimail.v_protected WHERE c_archive = ANY (expired_ids || copy_ids)
        ), confirmed AS (
            SELECT id FROM pimail.expired(unvalidated_weeks) id WHERE id = ANY (expired_ids)
            EXCEPT SELECT c_archive FROM protected
        )
        SELECT id FROM confirmed
        UNION SELECT c_id FROM pimail.t_archive JOIN confirmed ON id = c_copy_of WHERE c_id = ANY (copy_ids)
        EXCEPT SELECT c_archive FROM protected
    ));
END $$;
