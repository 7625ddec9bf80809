-- name: all_ids
SELECT coalesce(array_agg(c_id ORDER BY c_id), '{}') FROM pimail.t_archive;

-- name: items
SELECT a.c_id, m.c_email, a.c_size, a.c_sha256, i.c_arrived, a.c_sender, a.c_subject, ARRAY(
    SELECT DISTINCT f.c_name FROM pimail.t_location l
    JOIN pimail.t_folder f ON f.c_id = l.c_folder WHERE l.c_identity = a.c_id ORDER BY 1
)
FROM pimail.t_archive a
JOIN pimail.t_identity i USING (c_id)
JOIN pimail.t_mailbox m ON m.c_id = a.c_mailbox
WHERE a.c_id = ANY (%b::bigint[])
ORDER BY a.c_id;

-- name: list_variant_items
SELECT a.c_id, m.c_email, v.c_size, v.c_sha256, i.c_arrived, a.c_sender, a.c_subject, v.c_folders,
       v.c_number
FROM pimail.t_archive a
JOIN pimail.t_identity i USING (c_id)
JOIN pimail.t_mailbox m ON m.c_id = a.c_mailbox
CROSS JOIN LATERAL (SELECT * FROM pimail.v_stored_variant WHERE c_archive = a.c_id OFFSET 0) v
WHERE a.c_id = ANY (%b::bigint[])
ORDER BY a.c_id, v.c_number;

-- name: bad_attachments
-- Those that are cut out of their message are covered by its hash.
SELECT t.c_archive, t.c_name
FROM pimail.t_attachment t
LEFT JOIN pimail.t_blob b ON b.c_sha256 = t.c_blob
WHERE t.c_archive = ANY (%b::bigint[]) AND CASE
    WHEN EXISTS (SELECT FROM pimail.t_cut WHERE c_archive = t.c_archive AND c_blob = t.c_blob) THEN false
    ELSE sha256(b.c_bytes) IS DISTINCT FROM t.c_blob
END;

-- name: identities
SELECT c_id, c_code, c_content, c_arrived, c_restored,
       NOT EXISTS (SELECT FROM pimail.t_archive a WHERE a.c_id = i.c_id)
FROM pimail.t_identity i WHERE c_code = ANY (%b::text[]) ORDER BY c_id;

-- name: locations
SELECT l.c_uid, i.c_id, i.c_code, i.c_recipe, l.c_size, l.c_arrived,
       NOT EXISTS (SELECT FROM pimail.t_archive a WHERE a.c_id = i.c_id),
       (
           SELECT count(*) FILTER (WHERE (c_folder, c_epoch) = (l.c_folder, l.c_epoch)) > 1
           FROM pimail.t_location WHERE c_identity = l.c_identity
       )
FROM pimail.t_location l
JOIN pimail.t_identity i ON i.c_id = l.c_identity
WHERE l.c_folder = %s AND l.c_epoch = %s AND l.c_uid BETWEEN %s AND %s;

-- name: has_other_recipe
SELECT EXISTS (
    SELECT FROM pimail.t_identity i JOIN pimail.t_archive USING (c_id)
    WHERE i.c_mailbox = %s AND c_recipe <> %s
);
