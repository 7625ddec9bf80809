-- Which folders the user chose, and which synchronized UIDs must be checked again.

ALTER TABLE pimail.t_folder
    ADD c_choice text CHECK (c_choice IN ('included', 'excluded')),  -- NULL: the user never named it
    ADD c_shared boolean,  -- outside the personal namespace (RFC 2342); NULL until it is listed
    -- Two subsets of c_settled. A folder limit can hide a UID, and a Gmail label can be removed.
    ADD c_absent_uids int8multirange NOT NULL DEFAULT '{}',
    ADD c_excluded_uids int8multirange NOT NULL DEFAULT '{}';

-- The folder's names before it was renamed. A folder that takes one of them joins the mapping.
ALTER TABLE pimail.t_mapping_folder ADD c_former_names text[] NOT NULL DEFAULT '{}';

-- Set before a move is attempted: the lowest UID that its copy can have in c_after_folder.
ALTER TABLE pimail.t_location ADD c_min_copy_uid bigint;

UPDATE pimail.t_folder f SET c_choice = 'included'
FROM pimail.t_mailbox m WHERE m.c_id = f.c_mailbox AND f.c_watched AND NOT m.c_all_folders;

-- Schema 7 accepted placeholders and truncated downloads as messages. Their UIDs are read again,
-- which archives the real message or reports it. Sizes count only where most of them are exact.
WITH location AS (
    SELECT f.c_id AS c_folder, l.c_uid, l.c_size > a.c_size AS c_undersized,
           avg((l.c_size = a.c_size)::integer) OVER (PARTITION BY f.c_mailbox) AS c_exact_share,
           a.c_size <= 4 OR a.c_message_id IS NULL AND (
               a.c_subject ~ 'IMAP4|POP3' OR a.c_subject = 'message unavailable'
           ) AS c_placeholder
    FROM pimail.t_folder f
    JOIN pimail.t_location l ON (l.c_folder, l.c_epoch) = (f.c_id, f.c_epoch)
    LEFT JOIN pimail.t_archive a ON a.c_id = l.c_identity
    WHERE NOT f.c_imported
), folder AS (
    SELECT c_folder, range_agg(int8range(c_uid, c_uid + 1)) AS c_located,
           range_agg(int8range(c_uid, c_uid + 1))
               FILTER (WHERE c_placeholder OR c_undersized AND c_exact_share >= 0.5) AS c_suspect
    FROM location GROUP BY c_folder
)
UPDATE pimail.t_folder f
SET c_absent_uids = f.c_settled - coalesce(folder.c_located, '{}'),
    c_settled = f.c_settled - coalesce(folder.c_suspect, '{}')
FROM pimail.t_folder listed LEFT JOIN folder ON folder.c_folder = listed.c_id
WHERE listed.c_id = f.c_id AND NOT f.c_imported;
