-- name: find_identities
-- For each message: the id of the same one, if any; whether its code is used; and an unused id.
-- The same bytes are the same message, even if one copy was archived raw, with no content read.
SELECT coalesce((
           SELECT c_id FROM pimail.t_identity
           WHERE exact_content IS NOT NULL AND c_code = code AND c_content = exact_content
             AND c_arrived BETWEEN coalesce(arrived, '-infinity') AND coalesce(arrived, 'infinity')
           LIMIT 1
       ), (
           SELECT c_id FROM pimail.t_identity
           WHERE c_code = code AND c_content = content
             AND c_arrived BETWEEN coalesce(arrived, '-infinity') AND coalesce(arrived, 'infinity')
           LIMIT 1
       ), (
           SELECT c_id FROM pimail.t_archive a
           WHERE c_hdrcrc = code AND c_sha256 = sha256 AND (
               arrived IS NULL OR arrived = (SELECT c_arrived FROM pimail.t_identity WHERE c_id = a.c_id)
           )
       )),
       (SELECT true FROM pimail.t_identity WHERE c_code = code LIMIT 1),
       nextval('pimail.t_identity_c_id_seq')
FROM unnest(%b::text[], %b::bytea[], %s::timestamptz[], %s::bytea[], %b::bytea[])
    WITH ORDINALITY m (code, content, arrived, exact_content, sha256, n)
ORDER BY n;

-- name: lock_messages
-- The lock keeps a purge or an erasure from deleting a message that is about to gain a variant.
SELECT FROM pimail.t_archive WHERE c_id = ANY (%b::bigint[]) ORDER BY c_id FOR KEY SHARE;

-- name: list_variants
SELECT c_archive, c_number, c_sha256 FROM pimail.v_stored_variant WHERE c_archive = ANY (%b::bigint[]);

-- name: list_locations
SELECT c_identity, c_folder, c_size, c_arrived, c_epoch, c_uid, NULL, c_sha256
FROM pimail.t_location WHERE c_identity = ANY (%b::bigint[]);
