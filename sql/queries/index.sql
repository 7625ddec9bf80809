-- name: health
SELECT (SELECT count(*) FROM pimail.t_unindexed) - failed.messages,
       count(*) FILTER (WHERE c_state = 'waiting'),
       count(*) FILTER (WHERE c_state = 'failed') + failed.messages,
       count(*) FILTER (WHERE c_state = 'skipped'),
       count(*) FILTER (WHERE c_state = 'unsupported')
           + (SELECT count(*) FROM pimail.t_unsupported_message)
FROM (
    SELECT count(*) AS messages FROM pimail.t_unindexed WHERE c_tries > 0 AND c_error IS NOT NULL
) failed
LEFT JOIN pimail.t_document ON c_state NOT IN ('done', 'ignored')
GROUP BY failed.messages;

-- name: failures
SELECT c_archive, NULL, false, c_tries, c_error FROM pimail.t_unindexed
WHERE c_tries > 0 AND c_error IS NOT NULL
UNION ALL
SELECT c_archive, NULL, false, 1, 'a part of it is encrypted, or in an unsupported format'
FROM pimail.t_unsupported_message
UNION ALL
SELECT f.c_archive, f.c_name, c_state = 'skipped', c_tries, c_error
FROM pimail.t_document d, LATERAL (SELECT * FROM pimail.t_file WHERE c_document = d.c_id LIMIT 1) f
WHERE c_state IN ('failed', 'skipped', 'unsupported')
ORDER BY 1, 2;

-- name: lock
SELECT pg_advisory_lock(x'70696d69'::integer, 0);

-- name: unlock
SELECT pg_advisory_unlock(x'70696d69'::integer, 0);

-- name: claim_new_messages
-- The latest first, so that new mail is found at once behind a backlog. The first try is counted
-- but not delayed: after a stop or a crash these messages are tried again, one at a time.
UPDATE pimail.t_unindexed SET c_tries = 1
WHERE c_archive = ANY (ARRAY(
    SELECT c_archive FROM (
        SELECT c_archive, sum(c_size) OVER (ORDER BY c_archive DESC) - c_size AS before
        FROM (
            SELECT c_archive FROM pimail.t_unindexed WHERE c_tries = 0
            ORDER BY c_archive DESC LIMIT %(messages)s FOR UPDATE SKIP LOCKED
        ) u JOIN pimail.t_archive ON c_id = c_archive
    ) sized WHERE before < %(bytes)s
))
RETURNING c_archive;

-- name: claim_failed_message
-- Fewest failures first, so that messages that always fail cannot block the rest.
UPDATE pimail.t_unindexed
SET c_tries = c_tries + 1, c_due = now() + pimail.index_backoff(c_tries),
    c_error = coalesce(c_error, 'the indexer stopped while reading it')
WHERE c_archive = (
    SELECT c_archive FROM pimail.t_unindexed WHERE c_tries > 0 AND c_due <= now()
    ORDER BY c_tries LIMIT 1 FOR UPDATE SKIP LOCKED
)
RETURNING c_archive;

-- name: keep_messages
-- Never waits, so that it cannot deadlock with a purge. What it skips stays in the queue.
SELECT c_id FROM pimail.t_archive WHERE c_id = ANY (%s) FOR KEY SHARE SKIP LOCKED;

-- name: forget_messages
WITH names AS (DELETE FROM pimail.t_addressee WHERE c_archive = ANY (%(ids)s::bigint[])),
     files AS (DELETE FROM pimail.t_file WHERE c_archive = ANY (%(ids)s::bigint[])),
     flags AS (DELETE FROM pimail.t_unsupported_message WHERE c_archive = ANY (%(ids)s::bigint[]))
DELETE FROM pimail.t_piece WHERE c_archive = ANY (%(ids)s::bigint[]);

-- name: add_unsupported_messages
INSERT INTO pimail.t_unsupported_message (c_archive) SELECT unnest(%s::bigint[]);

-- name: copy_pieces
COPY pimail.t_piece (c_archive, c_document, c_inside, c_text, c_words) FROM STDIN;

-- name: add_addressees
INSERT INTO pimail.t_addressee (c_archive, c_address, c_cc, c_name)
SELECT id, lower(address), cc, name
FROM unnest(%b::bigint[], %b::text[], %b::boolean[], %b::text[]) given (id, address, cc, name);

-- name: add_documents
INSERT INTO pimail.t_document (c_blob, c_content_type, c_charset)
SELECT DISTINCT ON (blob) blob, type, charset
FROM unnest(%b::bytea[], %b::text[], %b::text[]) given (blob, type, charset)
JOIN pimail.t_blob ON c_sha256 = blob
ON CONFLICT DO NOTHING;

-- name: add_files
INSERT INTO pimail.t_file (c_archive, c_document, c_name)
SELECT id, c_id, name
FROM unnest(%b::bigint[], %b::bytea[], %b::text[]) given (id, blob, name)
JOIN pimail.t_document ON c_blob = blob;

-- name: messages_done
DELETE FROM pimail.t_unindexed WHERE c_archive = ANY (%s);

-- name: message_failed
UPDATE pimail.t_unindexed SET c_error = %s, c_due = now() + pimail.index_backoff(c_tries)
WHERE c_archive = %s;

-- name: claim_document
-- Fewest failures first. One that was claimed and never settled has failed, as far as anyone knows.
UPDATE pimail.t_document d
SET c_tries = c_tries + 1,
    c_due = CASE WHEN c_tries > 0 THEN now() + pimail.index_backoff(c_tries) ELSE c_due END,
    c_state = CASE WHEN c_tries > 0 THEN 'failed' ELSE 'waiting' END,
    c_error = CASE WHEN c_tries > 0 THEN coalesce(c_error, 'the indexer stopped while reading it') END
WHERE c_id = (
    SELECT c_id FROM pimail.t_document
    WHERE c_state = %s AND c_state NOT IN ('done', 'ignored') AND c_due <= now()
    ORDER BY c_tries, c_id LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED
)
RETURNING c_id, coalesce((SELECT c_name FROM pimail.t_file WHERE c_document = d.c_id LIMIT 1), ''),
    c_content_type, c_charset, (SELECT c_bytes FROM pimail.t_blob WHERE c_sha256 = d.c_blob);

-- name: keep_document
SELECT true FROM pimail.t_document WHERE c_id = %s FOR KEY SHARE;

-- name: forget_document
DELETE FROM pimail.t_piece WHERE c_document = %s;

-- name: settle_document
UPDATE pimail.t_document
SET c_state = %(state)s, c_error = %(error)s, c_due = now() + pimail.index_backoff(c_tries)
WHERE c_id = %(id)s;

-- name: resume_skipped
UPDATE pimail.t_document SET c_state = 'waiting', c_error = NULL, c_tries = 0, c_due = '-infinity'
WHERE c_state = 'skipped';

-- name: retry_failed
WITH messages AS (UPDATE pimail.t_unindexed SET c_due = '-infinity' WHERE c_tries > 0)
UPDATE pimail.t_document SET c_due = '-infinity' WHERE c_state = 'failed';

-- name: requeue_messages
-- In steps, so that a purge never waits long. Returns the last id of the step.
WITH step AS (
    SELECT c_id FROM pimail.t_archive WHERE c_id > %s AND c_copy_of IS NULL
    ORDER BY c_id LIMIT 1000 FOR KEY SHARE
), messages AS (
    INSERT INTO pimail.t_unindexed (c_archive) SELECT c_id FROM step
    ON CONFLICT (c_archive) DO UPDATE SET c_tries = 0, c_due = '-infinity', c_error = NULL
), documents AS (
    UPDATE pimail.t_document SET c_state = 'waiting', c_error = NULL, c_tries = 0, c_due = '-infinity'
    WHERE c_id IN (SELECT c_document FROM pimail.t_file JOIN step ON c_id = c_archive)
)
SELECT max(c_id) FROM step;

-- name: merge_pending
-- Every search reads GIN's list of recent entries from end to end.
SELECT gin_clean_pending_list('pimail.t_piece_words');

-- name: analyze
ANALYZE (SKIP_LOCKED) pimail.t_archive, pimail.t_piece, pimail.t_file, pimail.t_document,
    pimail.t_unindexed, pimail.t_addressee;

-- name: has_work
SELECT EXISTS (SELECT FROM pimail.t_unindexed WHERE c_due <= now())
    OR EXISTS (SELECT FROM pimail.t_document WHERE c_state IN ('waiting', 'failed') AND c_due <= now());
