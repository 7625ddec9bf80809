-- Text that the index lacks for good: encrypted mail, and files in a format with no reader.

-- unsupported: all or part of it has no reader, and it is not retried. ignored: it has no text.
ALTER TABLE pimail.t_document
    DROP CONSTRAINT t_document_c_state_check,
    DROP CONSTRAINT t_document_check,
    ADD CHECK (c_state IN ('waiting', 'done', 'failed', 'skipped', 'ignored', 'unsupported')),
    ADD CHECK ((c_state IN ('failed', 'skipped', 'unsupported')) = (c_error IS NOT NULL));

-- Messages with such content outside any document: in the body, or in a part that has no blob.
CREATE TABLE pimail.t_unsupported_message (
    c_archive bigint PRIMARY KEY REFERENCES pimail.t_archive ON DELETE CASCADE
);

CREATE OR REPLACE VIEW pimail.v_unindexed AS
SELECT c_archive, false AS c_unsupported FROM pimail.t_unindexed
UNION ALL
SELECT c_archive, true FROM pimail.t_unsupported_message
UNION ALL
SELECT c_archive, c_state = 'unsupported'
FROM pimail.t_file JOIN pimail.t_document ON c_id = c_document
WHERE c_state NOT IN ('done', 'ignored');

-- The index has the words of a message's first variant only, which may lack the Bcc.
CREATE INDEX t_archive_with_bcc ON pimail.t_archive (c_id) WHERE cardinality(c_bcc) > 0;

-- Earlier versions recorded none of this. Queue only what may be affected: it counts as
-- unindexed until the indexer has classified it, and keeps its words meanwhile.
CREATE TEMPORARY TABLE armored_piece ON COMMIT DROP AS
SELECT c_archive, c_document FROM pimail.t_piece
WHERE c_words @@ 'begin <-> (pkcs7 | cms) | begin <-> pgp <-> message | begin <-> age <-> encrypted';

UPDATE pimail.t_document d SET c_state = 'waiting', c_tries = 0, c_due = '-infinity'
FROM pimail.t_blob b
WHERE b.c_sha256 = d.c_blob AND (d.c_state = 'ignored' OR d.c_state = 'done' AND (
    d.c_id IN (SELECT c_document FROM armored_piece)
    -- A container: each member's name is a piece.
    OR d.c_id IN (SELECT c_document FROM pimail.t_piece WHERE c_inside <> '')
    OR d.c_content_type = 'message/rfc822'
    -- An OLE file of an unknown kind gave no text.
    OR substring(b.c_bytes FOR 4) = '\xd0cf11e0'
        AND NOT EXISTS (SELECT FROM pimail.t_piece WHERE c_document = d.c_id)
    -- An Office document with embedded objects, by its central directory.
    OR substring(b.c_bytes FOR 4) = '\x504b0304' AND position(
        '/embeddings/'::bytea IN substring(b.c_bytes FROM greatest(length(b.c_bytes) - 65535, 1))
    ) > 0
    -- An archive or an encrypted file that was read as text.
    OR encode(substring(b.c_bytes FOR 12), 'escape')
        ~ '^(7z|Rar!|BZh|MSCF|Salted__|age-enc|\\3757zXZ|\(\\265/)|ftyp'
    OR substring(b.c_bytes FROM 258 FOR 5) = 'ustar'
));

INSERT INTO pimail.t_unindexed (c_archive)
SELECT c_id FROM pimail.t_archive a
WHERE c_copy_of IS NULL AND (
    c_problem IS NOT NULL
    OR c_id IN (SELECT c_archive FROM armored_piece)
    -- A part with no name that is neither text nor a signature.
    OR EXISTS (
        SELECT FROM pimail.t_skeleton s, regexp_matches(
            encode(s.c_bytes, 'escape'),
            '(?:^|[\r\n])content-type:\s*((?:application/|image/hei|message/partial)[^\r\n]*'
                || '(?:\r?\n[^\r\n]+){0,8})',
            'gi'
        ) part (header)
        WHERE s.c_archive = a.c_id AND s.c_variant = 0 AND header[1] !~* 'name[*0-9]*=|-signature'
    )
)
ON CONFLICT DO NOTHING;

SELECT pimail.update_grants();
