-- name: skeletons
SELECT id, number, c_bytes
FROM unnest(%b::bigint[], %b::integer[]) variant (id, number),
LATERAL (SELECT c_bytes FROM pimail.t_skeleton WHERE c_archive = id AND c_variant = number OFFSET 0) s;

-- name: cuts
SELECT id, number, c_offset, c_blob, c_width, c_newline
FROM unnest(%b::bigint[], %b::integer[]) variant (id, number),
LATERAL (SELECT * FROM pimail.t_cut WHERE c_archive = id AND c_variant = number OFFSET 0) c
ORDER BY id, number, c_position;

-- name: blobs
SELECT c_sha256, substring(c_bytes FOR %s), length(c_bytes) FROM pimail.t_blob WHERE c_sha256 = ANY (%b);

-- name: blob_slice
SELECT substring(c_bytes FROM %s FOR %s) FROM pimail.t_blob WHERE c_sha256 = %b;

-- name: add_event
INSERT INTO pimail.t_event (c_archive, c_text)
SELECT c_id, %s FROM pimail.t_archive WHERE c_id = ANY (%s::bigint[]);
