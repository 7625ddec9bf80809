-- Variants, the date of a message, and all its addresses.
-- pimail/store/backfill.py fills the new columns of t_archive, in the same transaction.

-- Each further byte sequence that was read for a message. The first is number 0, and t_archive
-- describes it.
CREATE TABLE pimail.t_variant (
    c_archive bigint REFERENCES pimail.t_archive ON DELETE CASCADE,
    c_number integer CHECK (c_number > 0),
    c_sha256 bytea NOT NULL,
    c_size bigint NOT NULL,
    PRIMARY KEY (c_archive, c_number),
    UNIQUE (c_archive, c_sha256)
);

CREATE TRIGGER immutable BEFORE UPDATE OR TRUNCATE ON pimail.t_variant
    EXECUTE FUNCTION pimail.refuse('archived bytes cannot be changed');
CREATE TRIGGER whole BEFORE DELETE ON pimail.t_variant FOR EACH ROW WHEN (pg_trigger_depth() = 0)
    EXECUTE FUNCTION pimail.refuse('a part of a message goes only with its t_archive row');

ALTER TABLE pimail.t_skeleton
    ADD c_variant integer NOT NULL DEFAULT 0,
    DROP CONSTRAINT t_skeleton_pkey,
    ADD PRIMARY KEY (c_archive, c_variant);

ALTER TABLE pimail.t_cut
    ADD c_variant integer NOT NULL DEFAULT 0,
    DROP CONSTRAINT t_cut_pkey,
    ADD PRIMARY KEY (c_archive, c_variant, c_position);

-- In an imported folder, c_epoch is the variant's number, as c_uid is the message's id.
ALTER TABLE pimail.t_location
    ADD c_sha256 bytea,  -- of the bytes that are believed to be there; NULL: unknown
    ADD c_downloaded boolean NOT NULL DEFAULT false,  -- those bytes were fetched from this UID
    ADD CHECK (c_sha256 IS NOT NULL OR NOT c_downloaded);

-- pimail/mail/dating.py defines c_date and c_dates. The defaults last until the backfill.
ALTER TABLE pimail.t_archive
    ADD c_date timestamptz NOT NULL DEFAULT 'infinity',
    ADD c_dates timestamptz[] NOT NULL DEFAULT '{infinity}' CHECK (cardinality(c_dates) > 0),
    ADD c_coauthors text[] NOT NULL DEFAULT '{}',  -- the From addresses after c_sender
    ADD c_bcc text[] NOT NULL DEFAULT '{}',  -- of all variants
    ADD c_addresses text[] NOT NULL DEFAULT '{}';  -- canonical, from all headers of all variants

ALTER TABLE pimail.t_archive ALTER c_date DROP DEFAULT, ALTER c_dates DROP DEFAULT;

DROP INDEX pimail.t_archive_date;
CREATE INDEX t_archive_date ON pimail.t_archive (c_date, c_id);

-- An import used to read a file name such as 2027.01.08 as seconds since 1970, and a purge then
-- took the message. Without its identity, such a message can be imported again.
WITH misdated AS (
    SELECT c_id FROM pimail.t_identity i
    WHERE c_arrived > 'epoch' AND c_arrived < '1971-01-01Z'
      AND NOT EXISTS (SELECT FROM pimail.t_archive WHERE c_id = i.c_id)
      AND c_id NOT IN (SELECT unnest(c_messages) FROM pimail.t_erasure)
      AND NOT EXISTS (
          SELECT FROM pimail.t_location l JOIN pimail.t_folder f ON f.c_id = l.c_folder
          WHERE l.c_identity = i.c_id AND NOT f.c_imported
      )
), locations AS (
    DELETE FROM pimail.t_location WHERE c_identity IN (SELECT c_id FROM misdated)
)
DELETE FROM pimail.t_identity WHERE c_id IN (SELECT c_id FROM misdated);

-- One variant, byte for byte, or NULL when it does not exist.
CREATE FUNCTION pimail.rebuild_variant(message_id bigint, variant_number integer) RETURNS bytea
LANGUAGE plpgsql STABLE STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- Concatenating decompresses it once, instead of once for each substring.
    skeleton bytea := (
        SELECT c_bytes || ''::bytea FROM pimail.t_skeleton
        WHERE c_archive = message_id AND c_variant = variant_number
    );
BEGIN
    RETURN (
        SELECT coalesce(string_agg(
            substring(skeleton FROM previous + 1 FOR c_offset - previous) || CASE c_width
                WHEN 0 THEN c_bytes ELSE pimail.base64_lines(c_bytes, c_width, c_newline)
            END, '' ORDER BY c_position), '')
            || substring(skeleton FROM coalesce(max(c_offset), 0) + 1)
        FROM (
            SELECT *, lag(c_offset, 1, 0) OVER (ORDER BY c_position) AS previous
            FROM pimail.t_cut WHERE c_archive = message_id AND c_variant = variant_number
        ) cut
        JOIN pimail.t_blob ON c_sha256 = c_blob
    );
END $$;

REVOKE ALL ON FUNCTION pimail.rebuild_variant FROM PUBLIC;

CREATE OR REPLACE FUNCTION pimail.eml(id bigint) RETURNS bytea
LANGUAGE sql STABLE STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN pimail.rebuild_variant(id, 0);

-- Every variant, the first included. A location with unknown bytes counts for the first.
CREATE VIEW pimail.v_stored_variant AS
SELECT v.*, ARRAY(
    SELECT DISTINCT f.c_name FROM pimail.t_location l JOIN pimail.t_folder f ON f.c_id = l.c_folder
    WHERE l.c_identity = v.c_archive AND coalesce(l.c_sha256 = v.c_sha256, v.c_number = 0) ORDER BY 1
) AS c_folders
FROM (
    SELECT c_id AS c_archive, 0 AS c_number, c_sha256, c_size FROM pimail.t_archive
    UNION ALL
    SELECT c_archive, c_number, c_sha256, c_size FROM pimail.t_variant
) v;

-- Part of the stable interface for other programs.
CREATE VIEW pimail.v_variant AS
SELECT c_archive AS message_id, encode(c_sha256, 'hex') AS sha256, c_size AS size,
       c_folders AS folders, pimail.rebuild_variant(c_archive, c_number) AS eml
FROM pimail.v_stored_variant;

CREATE OR REPLACE VIEW pimail.v_message AS
SELECT a.c_id AS id, m.c_email AS mailbox, a.c_subject AS subject, a.c_sender AS sender,
       a.c_sent_at AS sent_at, a.c_size AS size, encode(a.c_sha256, 'hex') AS sha256,
       a.c_validated AS validated, a.c_held AS held, a.c_sender_name AS sender_name,
       a.c_to AS recipients, a.c_cc AS cc, a.c_message_id AS internet_message_id,
       a.c_thread AS thread, i.c_arrived AS arrived_at, a.c_received AS archived_at,
       ARRAY(
           SELECT DISTINCT f.c_name FROM pimail.t_location l
           JOIN pimail.t_folder f ON f.c_id = l.c_folder WHERE l.c_identity = a.c_id ORDER BY 1
       ) AS folders,
       a.c_date AS date, a.c_bcc AS bcc
FROM pimail.t_archive a
JOIN pimail.t_identity i USING (c_id)
JOIN pimail.t_mailbox m ON m.c_id = a.c_mailbox
WHERE a.c_copy_of IS NULL;

CREATE OR REPLACE VIEW pimail.v_contact AS
WITH seen (address, name, sent, received, first_at, last_at) AS (
    SELECT c_sender, c_sender_name, count(*), 0, min(c_date), max(c_date)
    FROM pimail.t_archive WHERE c_copy_of IS NULL GROUP BY 1, 2
    UNION ALL
    SELECT address, '', 0, messages, first_at, last_at
    FROM (
        SELECT c_to || c_cc AS addresses, count(*) AS messages,
               min(c_date) AS first_at, max(c_date) AS last_at
        FROM pimail.t_archive WHERE c_copy_of IS NULL GROUP BY 1
    ) lists, LATERAL (SELECT DISTINCT lower(unnest(addresses))) one (address)
    UNION ALL
    SELECT c_address, mode() WITHIN GROUP (ORDER BY c_name), 0, 0, NULL, NULL
    FROM pimail.t_addressee GROUP BY 1
)
SELECT lower(address) AS address,
       -- The name that they last signed with, or else the one that others give them most.
       coalesce((array_agg(name ORDER BY last_at DESC NULLS LAST) FILTER (WHERE name <> ''))[1], '')
           AS name,
       sum(sent)::bigint AS sent, sum(received)::bigint AS received,
       min(first_at) AS first_at, max(last_at) AS last_at
FROM seen WHERE address <> '' GROUP BY 1;

-- The messages whose retention has ended, protected or not. Neither half reads the archive unless
-- its limit is set. A lifetime must have passed since each of the message's dates.
CREATE OR REPLACE FUNCTION pimail.expired(unvalidated_weeks integer) RETURNS SETOF bigint
LANGUAGE sql STABLE AS $$
    SELECT c_id FROM pimail.t_archive
    WHERE unvalidated_weeks > 0 AND NOT c_validated
      AND c_received < now() - unvalidated_weeks * interval '1 week'
    UNION ALL
    SELECT a.c_id
    FROM pimail.t_archive a
    JOIN pimail.t_mailbox m ON m.c_id = a.c_mailbox
    WHERE EXISTS (SELECT FROM pimail.t_mailbox WHERE c_lifetime IS NOT NULL)
      AND m.c_lifetime IS NOT NULL
      -- A job protects its message, but `pimail purge` must show what goes once the job has ended.
      AND (a.c_validated OR a.c_id IN (SELECT c_archive FROM pimail.t_job)) AND (
        now() - m.c_lifetime > ALL (a.c_dates)
        -- The provider's copy of a forward is listed nowhere, so it follows its original.
        OR a.c_copy_of IS NOT NULL AND NOT EXISTS (SELECT FROM pimail.t_archive WHERE c_id = a.c_copy_of)
      )
$$;
