-- name: lock_forwards_by_key
-- The lock waits for an erasure of the original, whose digests the next statement then sees.
SELECT r.c_id, r.c_key, r.c_archive, r.c_mailbox
FROM unnest(%s::text[]) key,
LATERAL (SELECT c_id, c_key, c_archive, c_mailbox FROM pimail.t_redirected WHERE c_key = key OFFSET 0) r,
LATERAL (SELECT FROM pimail.t_archive WHERE c_id = r.c_archive FOR KEY SHARE) original;

-- name: list_forward_ids
SELECT ARRAY(SELECT c_id FROM pimail.t_redirected WHERE c_archive = ANY (%s::bigint[]));

-- name: get_forward
SELECT c_key, c_archive, c_variant, coalesce(c_text, c_outer_header), c_splices,
       CASE WHEN c_text IS NULL THEN c_ciphertext_sha256 END
FROM pimail.t_redirected WHERE c_id = %s AND (c_text IS NOT NULL OR c_outer_header IS NOT NULL);

-- name: insert_links
-- Also to the original's own originals, so that purging an intermediate copy does not cut the chain.
WITH link AS (SELECT * FROM unnest(%s::bigint[], %s::bigint[]) given (message_id, original_id))
INSERT INTO pimail.t_forward_copy (c_archive, c_original)
SELECT message_id, original_id FROM link
UNION
SELECT message_id, ancestor.c_id
FROM link JOIN pimail.t_forward_copy ON c_archive = original_id,
LATERAL (SELECT c_id FROM pimail.t_archive WHERE c_id = c_original FOR KEY SHARE) ancestor
ON CONFLICT DO NOTHING;

-- name: set_copy_of
UPDATE pimail.t_archive SET c_copy_of = original_id
FROM unnest(%s::bigint[], %s::bigint[]) link (message_id, original_id)
WHERE c_id = message_id AND c_copy_of IS DISTINCT FROM original_id;

-- name: insert_erased_forward
INSERT INTO pimail.t_erased_forward (c_digest, c_reference)
SELECT unnest(%s::bytea[]), %s ON CONFLICT DO NOTHING;

-- name: enqueue_erasures
INSERT INTO pimail.t_pending_erasure (c_archive, c_reference)
SELECT message_id, c_reference
FROM unnest(%s::bigint[], %s::bytea[]) claim (message_id, c_digest)
JOIN pimail.t_erased_forward USING (c_digest)
ON CONFLICT DO NOTHING;

-- name: list_backfill_candidates
-- A reply has a key only in In-Reply-To and References, so it is not parsed. A bounce may have the
-- returned header in an encoded part.
SELECT c_id, c_mailbox FROM pimail.t_archive a
WHERE c_copy_of IS NOT NULL OR EXISTS (SELECT FROM pimail.t_redirected) AND (
    starts_with(c_message_id, 'pimail.')
    OR coalesce(c_sender, '') ~* '^$|daemon|post_?master|microsoftexchange'
    OR EXISTS (
        SELECT FROM pimail.t_skeleton WHERE c_archive = a.c_id AND (
            position('; forward='::bytea IN c_bytes) > 0 OR position('X-Pimail-Loop'::bytea IN c_bytes) > 0
        )
    )
)
ORDER BY c_id;
