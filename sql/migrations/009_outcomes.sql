-- Coverage by UID position, and a stored outcome for every message in a mapped folder.

-- The mail of one folder that a succession of mappings covered.
CREATE TYPE pimail.former_coverage AS (
    mapping_ids integer[],
    epoch integer,
    uidnext bigint,
    by_date boolean,
    start_at timestamptz,
    end_at timestamptz  -- of arrival: a day after the folder left the last of them
);

-- (c_epoch, c_uidnext) is the folder's position when it joined the mapping. Locations below it
-- predate the mapping, whatever any clock says. It is NULL until the folder is first numbered.
ALTER TABLE pimail.t_mapping_folder
    -- true: mail below the position is covered too, if it arrived at or after the start.
    ADD c_by_date boolean NOT NULL DEFAULT true,
    -- Orders the folders of one mapping by when they joined it; equal if they joined together.
    ADD c_generation bigint NOT NULL DEFAULT 0,
    ADD c_joined timestamptz NOT NULL DEFAULT now(),
    ADD c_inherited pimail.former_coverage;

-- A folder that has left a mapping. The next mapping that it joins inherits the row, and holds the
-- mail that was covered and not decided.
CREATE TABLE pimail.t_former_coverage (
    c_id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    c_folder integer NOT NULL REFERENCES pimail.t_folder ON DELETE CASCADE,
    c_name text NOT NULL,  -- of the mapping
    c_coverage pimail.former_coverage NOT NULL
);

-- The outcomes of removed mappings, except before_start.
CREATE TABLE pimail.t_former_outcome (
    c_archive bigint REFERENCES pimail.t_archive ON DELETE CASCADE,
    c_name text,  -- of the mapping
    c_outcome text NOT NULL,
    c_code text NOT NULL,
    c_reason text,
    c_decided timestamptz,
    PRIMARY KEY (c_archive, c_name)
);

-- They describe the latest hold, and are meaningful only while c_held is true.
ALTER TABLE pimail.t_archive ADD c_hold_code text, ADD c_held_at timestamptz;

-- The number of the variant that c_splices refer to.
ALTER TABLE pimail.t_redirected ADD c_variant integer NOT NULL DEFAULT 0;

-- Why a mapping does not forward a message. pimail/mail/reasons.py lists the Redactor's codes.
CREATE TABLE pimail.t_suppression (
    c_archive bigint REFERENCES pimail.t_archive ON DELETE CASCADE,
    c_mapping integer REFERENCES pimail.t_mapping ON DELETE CASCADE,
    c_code text NOT NULL,
    c_reason text NOT NULL,
    c_decided timestamptz NOT NULL DEFAULT now(),
    c_counted boolean NOT NULL,  -- false: it predates the mapping, or another mapping forwards it
    c_generation bigint,  -- for before_start: of the earliest folder that already contained it
    PRIMARY KEY (c_archive, c_mapping)
);

CREATE INDEX ON pimail.t_suppression (c_decided) WHERE c_counted;

-- Forwarded bounces that could not be matched to any message. Their count ends a bounce loop.
CREATE TABLE pimail.t_unmatched_bounce (
    c_archive bigint NOT NULL REFERENCES pimail.t_archive ON DELETE CASCADE,
    c_mailbox integer NOT NULL,
    c_address text NOT NULL,  -- the failed recipient; '' if the bounce names none
    c_forwarded timestamptz NOT NULL DEFAULT now()
);

CREATE INDEX ON pimail.t_unmatched_bounce (c_archive);
CREATE INDEX ON pimail.t_unmatched_bounce (c_mailbox, c_forwarded);

-- Bounces of a forward that name none of its recipients, as for a member of an alias.
CREATE TABLE pimail.t_unattributed_bounce (
    c_archive bigint NOT NULL REFERENCES pimail.t_archive ON DELETE CASCADE,  -- the forwarded message
    c_mailbox integer NOT NULL,
    c_reason text NOT NULL,
    c_reported timestamptz NOT NULL DEFAULT now()
);

CREATE INDEX ON pimail.t_unattributed_bounce (c_archive);
CREATE INDEX ON pimail.t_unattributed_bounce (c_reported);

-- Existing data. The previous v_covered is still in place, and no trigger may enqueue a job.

ALTER TABLE pimail.t_mapping_folder DISABLE TRIGGER wake;

CREATE TEMPORARY TABLE skipped ON COMMIT DROP AS
SELECT a.c_id AS c_archive, mf.c_mapping, mf.c_folder, i.c_restored,
       coalesce(l.c_epoch = mf.c_epoch AND l.c_uid >= mf.c_uidnext, false) AS c_after_start
FROM pimail.t_mapping_folder mf
JOIN pimail.t_location l USING (c_folder)
JOIN pimail.t_identity i ON i.c_id = l.c_identity
JOIN pimail.t_archive a ON a.c_id = i.c_id
WHERE mf.c_mapping <> ALL (a.c_judged) AND NOT EXISTS (
    SELECT FROM pimail.v_covered c WHERE (c.c_archive, c.c_mapping) = (a.c_id, mf.c_mapping)
);

UPDATE pimail.t_mapping_folder mf SET c_by_date = mf.c_epoch IS NULL, c_generation = -(
    SELECT count(*) FROM pimail.t_mapping_folder WHERE c_mapping = mf.c_mapping AND c_start > mf.c_start
);

INSERT INTO pimail.t_suppression (c_archive, c_mapping, c_code, c_reason, c_counted, c_generation)
SELECT c_archive, c_mapping, 'before_start', 'it was in the folder before the mapping''s start', false,
       min(c_generation)
FROM skipped JOIN pimail.t_mapping_folder USING (c_mapping, c_folder)
WHERE NOT c_restored GROUP BY 1, 2 HAVING NOT bool_and(c_after_start);

UPDATE pimail.t_archive SET c_hold_code = 'filter', c_held_at = c_received WHERE c_held;

-- Mail that appeared after the start was skipped for its arrival date. It is held, not sent late.
UPDATE pimail.t_archive a
SET c_held = true, c_hold_code = 'skipped_before_upgrade', c_held_at = now(),
    c_reason = 'an earlier version skipped it, although it appeared after the mapping''s start'
WHERE NOT c_held AND c_copy_of IS NULL AND NOT EXISTS (SELECT FROM pimail.t_job WHERE c_archive = a.c_id)
  AND c_id IN (
      SELECT c_archive FROM skipped WHERE NOT c_restored GROUP BY c_archive, c_mapping
      HAVING bool_and(c_after_start)
  );

INSERT INTO pimail.t_suppression (c_archive, c_mapping, c_code, c_reason, c_decided, c_counted)
SELECT a.c_id, m.c_id, CASE
    WHEN a.c_reason = 'this mailbox has already forwarded it' THEN 'loop'
    WHEN a.c_reason = 'it reports on one of our forwards' THEN 'bounce'
    WHEN a.c_reason = 'it is an automatic reply to a forward' THEN 'automatic_reply'
    WHEN starts_with(a.c_reason, 'the rule ') AND NOT a.c_held THEN 'rule'
    WHEN a.c_reason = 'cancelled by hand' THEN 'cancelled'
    ELSE 'no_rule'
END, coalesce(CASE WHEN NOT a.c_held THEN a.c_reason END, 'no rule sends it to this mapping'),
a.c_received, a.c_reason IS NOT NULL AND NOT a.c_held AND a.c_reason <> 'cancelled by hand'
FROM pimail.t_archive a, unnest(a.c_judged) judged JOIN pimail.t_mapping m ON m.c_id = judged
WHERE NOT EXISTS (SELECT FROM pimail.t_delivery WHERE (c_archive, c_mapping) = (a.c_id, m.c_id))
ON CONFLICT DO NOTHING;

-- Without a position from the server, the last one that was seen is a lower bound.
CREATE FUNCTION pimail.fill_position() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    SELECT c_epoch, greatest(c_first_uidnext, upper(c_settled)) INTO NEW.c_epoch, NEW.c_uidnext
    FROM pimail.t_folder WHERE c_id = NEW.c_folder AND c_epoch > 0;
    RETURN NEW;
END $$;

CREATE TRIGGER fill_position BEFORE INSERT OR UPDATE ON pimail.t_mapping_folder
    FOR EACH ROW WHEN (NEW.c_epoch IS NULL) EXECUTE FUNCTION pimail.fill_position();

UPDATE pimail.t_mapping_folder SET c_epoch = NULL WHERE c_epoch IS NULL;  -- fires fill_position

ALTER TABLE pimail.t_mapping_folder ENABLE TRIGGER wake;

CREATE FUNCTION pimail.fill_first_position() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE pimail.t_mapping_folder SET c_epoch = NEW.c_epoch, c_uidnext = NEW.c_first_uidnext
    WHERE c_folder = NEW.c_id AND c_epoch IS NULL;
    RETURN NULL;
END $$;

CREATE TRIGGER fill_first_position AFTER UPDATE OF c_epoch ON pimail.t_folder
    FOR EACH ROW WHEN (OLD.c_epoch = 0 AND NEW.c_epoch > 0) EXECUTE FUNCTION pimail.fill_first_position();

CREATE FUNCTION pimail.record_former_coverage(mapping_id integer, folder_id integer) RETURNS void
LANGUAGE sql AS $$
    INSERT INTO pimail.t_former_coverage (c_folder, c_name, c_coverage)
    SELECT c_folder, c_name, ROW(
        (c_inherited).mapping_ids || c_mapping,
        coalesce((c_inherited).epoch, c_epoch), coalesce((c_inherited).uidnext, c_uidnext),
        c_by_date OR (c_inherited).by_date IS TRUE,
        least((c_inherited).start_at, greatest(m.c_start, mf.c_start)), now() + interval '1 day'
    )::pimail.former_coverage
    FROM pimail.t_mapping_folder mf JOIN pimail.t_mapping m ON m.c_id = c_mapping
    WHERE c_mapping = mapping_id AND c_folder = folder_id
$$;

-- In the cascade from a removed mapping it records nothing: record_removed_mapping has done so.
CREATE FUNCTION pimail.record_removed_folder() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pimail.record_former_coverage(OLD.c_mapping, OLD.c_folder);
    RETURN OLD;
END $$;

CREATE TRIGGER record_removal BEFORE DELETE ON pimail.t_mapping_folder
    FOR EACH ROW EXECUTE FUNCTION pimail.record_removed_folder();

-- Of several former mappings, one with the same name is preferred, and then the latest.
CREATE FUNCTION pimail.inherit_coverage() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    former pimail.t_former_coverage;
BEGIN
    DELETE FROM pimail.t_former_coverage WHERE c_id = (
        SELECT f.c_id FROM pimail.t_former_coverage f, pimail.t_mapping m
        WHERE f.c_folder = NEW.c_folder AND m.c_id = NEW.c_mapping
        ORDER BY f.c_name = m.c_name DESC, f.c_id DESC LIMIT 1
    ) AND NOT EXISTS (  -- the trigger also fires for an INSERT that becomes an UPDATE
        SELECT FROM pimail.t_mapping_folder WHERE (c_mapping, c_folder) = (NEW.c_mapping, NEW.c_folder)
    ) RETURNING * INTO former;
    NEW.c_inherited := former.c_coverage;
    RETURN NEW;
END $$;

CREATE TRIGGER inherit_coverage BEFORE INSERT ON pimail.t_mapping_folder
    FOR EACH ROW EXECUTE FUNCTION pimail.inherit_coverage();

-- Each location of an archived message in a mapped folder, once for each mapping.
CREATE VIEW pimail.v_mapped_location AS
SELECT m.c_id AS c_mapping, a.c_id AS c_archive, a.c_mailbox, m.c_id = ANY (a.c_judged) AS c_judged,
       mf.c_generation, CASE WHEN a.c_held THEN coalesce(a.c_hold_code, 'filter') END AS c_hold_code,
       i.c_restored AND NOT a.c_released AS c_restored,
       coalesce((l.c_epoch, l.c_uid) < (mf.c_epoch, mf.c_uidnext), true) AND NOT is_inherited
           AS c_below_position,
       mf.c_by_date AND i.c_arrived >= date_trunc('second', start) AS c_within_dates,
       -- A covered message with an earlier arrival is old mail, which the Redactor holds.
       CASE
           -- The database's clock was fast when the start was stored.
           WHEN start > now() THEN now() - interval '7 days'
           WHEN mf.c_by_date THEN date_trunc('second', start)
           WHEN a.c_received < start THEN start
           WHEN is_inherited AND (l.c_epoch, l.c_uid) < (mf.c_epoch, mf.c_uidnext) THEN start
           -- The UID was assigned after the start, so a slow server clock is tolerated.
           WHEN l.c_epoch = mf.c_epoch OR (
               SELECT (l.c_epoch, l.c_uid) >= (c_epoch, c_first_uidnext)
               FROM pimail.t_folder WHERE c_id = l.c_folder
           ) THEN start - interval '1 hour'
           ELSE date_trunc('second', start)
       END AS c_earliest_arrival
FROM pimail.t_mapping m
JOIN pimail.t_mapping_folder mf ON mf.c_mapping = m.c_id
CROSS JOIN LATERAL (SELECT greatest(m.c_start, mf.c_start) AS start) s
JOIN pimail.t_location l ON l.c_folder = mf.c_folder
JOIN pimail.t_identity i ON i.c_id = l.c_identity
JOIN pimail.t_archive a ON a.c_id = i.c_id
CROSS JOIN LATERAL (
    SELECT (
        i.c_arrived < (mf.c_inherited).end_at AND NOT a.c_judged && (mf.c_inherited).mapping_ids AND (
            (mf.c_inherited).by_date AND i.c_arrived >= date_trunc('second', (mf.c_inherited).start_at)
            OR CASE WHEN l.c_epoch = (mf.c_inherited).epoch THEN l.c_uid >= (mf.c_inherited).uidnext
                    ELSE a.c_held OR a.c_released OR i.c_arrived >= (mf.c_inherited).start_at END
        )
    ) IS TRUE AS is_inherited
) inheritance;

-- The messages that each mapping covers, once for each location that makes it so. The stored
-- before_start row keeps a message out when a move or a renumbering gives it a new UID.
CREATE OR REPLACE VIEW pimail.v_covered AS
SELECT c_mapping, c_archive, c_mailbox, c_judged, c_earliest_arrival
FROM pimail.v_mapped_location l
WHERE NOT c_restored AND (c_within_dates OR NOT c_below_position AND (
    SELECT s.c_generation <= l.c_generation FROM pimail.t_suppression s
    WHERE (s.c_archive, s.c_mapping) = (l.c_archive, l.c_mapping)
) IS NOT TRUE);

-- The locations that need a t_suppression row. A restored message stays held for any other cause
-- than its age, since its release forwards it.
CREATE VIEW pimail.v_uncovered AS
SELECT c_mapping, c_archive, c_hold_code,
       CASE WHEN c_below_position AND NOT c_within_dates THEN c_generation END AS c_generation
FROM pimail.v_mapped_location
WHERE NOT c_judged AND (
    c_below_position AND NOT c_within_dates OR c_restored AND coalesce(c_hold_code = 'old_mail', true)
);

CREATE FUNCTION pimail.record_uncovered(message_ids bigint[]) RETURNS void
LANGUAGE plpgsql SET plan_cache_mode = force_custom_plan SET jit = off AS $$
DECLARE
    held_ids bigint[];
BEGIN
    IF message_ids = '{}' THEN
        RETURN;
    END IF;
    -- The locks keep a concurrent purge or mapping removal from violating a foreign key.
    PERFORM FROM pimail.t_mapping ORDER BY c_id FOR KEY SHARE;
    PERFORM FROM pimail.t_archive WHERE c_id = ANY (message_ids) ORDER BY c_id FOR KEY SHARE;
    WITH uncovered AS MATERIALIZED (
        SELECT c_archive, c_mapping, min(c_generation) AS c_generation, min(c_hold_code) AS c_hold_code
        FROM pimail.v_uncovered WHERE c_archive = ANY (message_ids) GROUP BY 1, 2
    ), recorded AS (
        INSERT INTO pimail.t_suppression AS s (c_archive, c_mapping, c_code, c_reason, c_counted, c_generation)
        SELECT c_archive, c_mapping,
               CASE WHEN c_generation IS NULL THEN 'restored' ELSE 'before_start' END,
               CASE WHEN c_generation IS NULL THEN 'pimail restored it to the server'
                    ELSE 'it was in the folder before the mapping''s start' END,
               c_generation IS NULL, c_generation
        FROM uncovered
        ON CONFLICT (c_archive, c_mapping) DO UPDATE SET c_generation = excluded.c_generation
        WHERE excluded.c_generation < s.c_generation
    )
    SELECT array_agg(c_archive) INTO held_ids FROM uncovered WHERE c_hold_code = 'old_mail';
    IF held_ids IS NOT NULL THEN
        PERFORM pimail.wake(held_ids);  -- the Redactor ends a hold that no mapping needs
    END IF;
END $$;

CREATE FUNCTION pimail.record_inserted_locations() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pimail.record_uncovered(ARRAY(
        SELECT c_identity FROM inserted
        WHERE CASE WHEN c_folder = ANY (ARRAY(SELECT c_folder FROM pimail.t_mapping_folder))
              THEN (SELECT true FROM pimail.v_uncovered WHERE c_archive = c_identity LIMIT 1) END
    ));
    RETURN NULL;
END $$;

CREATE TRIGGER record_uncovered AFTER INSERT ON pimail.t_location REFERENCING NEW TABLE AS inserted
    EXECUTE FUNCTION pimail.record_inserted_locations();

-- The trigger's argument names the column with the message's id.
CREATE FUNCTION pimail.record_updated_message() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    message_id bigint := to_jsonb(NEW) ->> TG_ARGV[0];
BEGIN
    IF EXISTS (SELECT FROM pimail.v_uncovered WHERE c_archive = message_id) THEN
        PERFORM pimail.record_uncovered(ARRAY[message_id]);
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER record_update AFTER UPDATE OF c_identity ON pimail.t_location FOR EACH ROW
    WHEN (OLD.c_identity <> NEW.c_identity) EXECUTE FUNCTION pimail.record_updated_message('c_identity');
CREATE TRIGGER record_update AFTER UPDATE OF c_arrived, c_restored ON pimail.t_identity FOR EACH ROW
    EXECUTE FUNCTION pimail.record_updated_message('c_id');

-- A mapping that gains a folder or another start must decide on the mail that is archived already.
CREATE OR REPLACE FUNCTION pimail.wake_covered() RETURNS trigger LANGUAGE plpgsql SET jit = off AS $$
DECLARE
    mapping integer := to_jsonb(NEW) ->> TG_ARGV[0];
BEGIN
    -- Archiving waits, so that no message falls between these queries and the mapping's commit.
    PERFORM pg_advisory_xact_lock(pimail.lock_class('archive'), c_oldfrom)
    FROM pimail.t_mapping WHERE c_id = mapping;
    PERFORM pimail.record_uncovered(ARRAY(
        SELECT c_archive FROM pimail.v_uncovered WHERE c_mapping = mapping
        EXCEPT SELECT c_archive FROM pimail.t_suppression WHERE c_mapping = mapping
    ));
    PERFORM pimail.wake(ARRAY(
        SELECT DISTINCT c_archive FROM pimail.v_covered WHERE c_mapping = mapping AND NOT c_judged
    ));
    RETURN NULL;
END $$;

-- Existing restored mail, and copies of forwards that were skipped for their arrival date.
SELECT pimail.record_uncovered(ARRAY(SELECT c_archive FROM skipped WHERE c_restored));
UPDATE pimail.t_suppression SET c_counted = false WHERE c_code = 'restored';
SELECT pimail.wake(ARRAY(
    SELECT c_archive FROM skipped JOIN pimail.t_archive ON c_id = c_archive
    WHERE c_after_start AND c_copy_of IS NOT NULL
));

-- One row for each archived message and each mapping that has one of its folders.
CREATE VIEW pimail.v_current_outcome AS
SELECT a.c_id AS message_id, m.c_name AS mapping, o.outcome, o.reason_code, o.reason, o.decided_at,
       m.c_id AS mapping_id
FROM (SELECT DISTINCT c_archive, c_mapping, c_judged, c_hold_code FROM pimail.v_mapped_location) l
JOIN pimail.t_archive a ON a.c_id = l.c_archive
JOIN pimail.t_mapping m ON m.c_id = l.c_mapping
CROSS JOIN LATERAL (
    SELECT CASE WHEN l.c_judged THEN false ELSE (
        SELECT true FROM pimail.v_covered c WHERE (c.c_archive, c.c_mapping) = (a.c_id, m.c_id) LIMIT 1
    ) IS NOT NULL END AS is_undecided OFFSET 0
) coverage
CROSS JOIN LATERAL (
    SELECT CASE d.c_state::text WHEN 'sent' THEN 1 WHEN 'bounced' THEN 2 WHEN 'cancelled' THEN 6 ELSE 3 END,
           CASE WHEN d.c_state IN ('sent', 'bounced') THEN 'forwarded'
                WHEN d.c_state = 'cancelled' THEN 'suppressed' ELSE 'pending' END,
           d.c_state::text, d.c_reason, d.c_changed
    FROM pimail.t_delivery d
    WHERE (d.c_archive, d.c_mapping) = (a.c_id, m.c_id) AND NOT (is_undecided AND d.c_state = 'cancelled')
    UNION ALL
    SELECT 4, 'suppressed', s.c_code, s.c_reason, s.c_decided FROM pimail.t_suppression s
    WHERE (s.c_archive, s.c_mapping) = (a.c_id, m.c_id) AND NOT is_undecided
      -- These two codes are superseded once the mapping covers the message and decides on it.
      AND NOT (l.c_judged AND s.c_code IN ('before_start', 'restored'))
    UNION ALL
    SELECT 5, 'held', l.c_hold_code, a.c_reason, a.c_held_at WHERE a.c_held AND NOT l.c_judged
    UNION ALL
    SELECT 3, 'held', l.c_hold_code, a.c_reason, a.c_held_at FROM pimail.t_delivery d
    WHERE a.c_held AND (d.c_archive, d.c_mapping) = (a.c_id, m.c_id) AND d.c_reason = 'held by a scanner'
    UNION ALL
    -- `pimail queue cancel` ended its job before any delivery existed.
    SELECT 7, 'suppressed', 'cancelled', 'cancelled by hand',
           coalesce((SELECT max(c_at) FROM pimail.t_event WHERE c_archive = a.c_id), a.c_received)
    WHERE l.c_judged
    UNION ALL
    SELECT 8, 'pending', 'undecided', (SELECT c_reason FROM pimail.t_job WHERE c_archive = a.c_id), NULL
    ORDER BY 1, 5 LIMIT 1
) o (priority, outcome, reason_code, reason, decided_at);

-- Part of the stable interface for other programs. It includes the outcomes of removed mappings,
-- which a later mapping of the same name replaces only with something other than before_start.
CREATE VIEW pimail.v_outcome AS
SELECT message_id, mapping, outcome, reason_code, reason, decided_at FROM pimail.v_current_outcome
WHERE reason_code <> 'before_start'
   OR NOT EXISTS (SELECT FROM pimail.t_former_outcome WHERE (c_archive, c_name) = (message_id, mapping))
UNION ALL
SELECT c_archive, c_name, c_outcome, c_code, c_reason, c_decided FROM pimail.t_former_outcome f
WHERE (
    SELECT true FROM pimail.v_current_outcome
    WHERE (message_id, mapping) = (f.c_archive, f.c_name) AND reason_code <> 'before_start' LIMIT 1
) IS NULL;

CREATE FUNCTION pimail.record_removed_mapping() RETURNS trigger LANGUAGE plpgsql SET jit = off AS $$
BEGIN
    PERFORM pimail.record_former_coverage(c_mapping, c_folder)
    FROM pimail.t_mapping_folder WHERE c_mapping = OLD.c_id;
    INSERT INTO pimail.t_former_outcome
    SELECT message_id, mapping, outcome, reason_code, reason, decided_at
    FROM pimail.v_current_outcome JOIN pimail.t_archive a ON a.c_id = message_id
    WHERE mapping_id = OLD.c_id AND outcome IN ('forwarded', 'suppressed') AND reason_code <> 'before_start'
    FOR KEY SHARE OF a
    ON CONFLICT (c_archive, c_name) DO UPDATE
    SET c_outcome = excluded.c_outcome, c_code = excluded.c_code, c_reason = excluded.c_reason,
        c_decided = excluded.c_decided;
    RETURN OLD;
END $$;

-- Triggers fire in the order of their names, so `follow` has cancelled the unsent deliveries.
CREATE TRIGGER record_removal BEFORE DELETE ON pimail.t_mapping
    FOR EACH ROW EXECUTE FUNCTION pimail.record_removed_mapping();
