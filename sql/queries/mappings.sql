-- name: load
SELECT m.c_id, b.c_email, m.c_name, m.c_newfrom, m.c_cc, m.c_bcc,
       ARRAY(
           SELECT f.c_name FROM pimail.t_mapping_folder mf
           JOIN pimail.t_folder f ON f.c_id = mf.c_folder
           WHERE mf.c_mapping = m.c_id ORDER BY f.c_name <> 'INBOX', f.c_name
       ),
       m.c_by_rule, m.c_encrypt, nullif(m.c_start, '0001-01-02Z')
FROM pimail.t_mapping m
JOIN pimail.t_mailbox b ON b.c_id = m.c_oldfrom
WHERE m.c_oldfrom = coalesce(%s, m.c_oldfrom)
ORDER BY b.c_email, m.c_id;

-- name: now
SELECT clock_timestamp();

-- name: insert
INSERT INTO pimail.t_mapping (c_oldfrom, c_name, c_newfrom, c_cc, c_bcc, c_by_rule, c_encrypt, c_start)
VALUES (%(owner)s, %(name)s, %(to)s, %(cc)s, %(bcc)s, %(by_rule)s, %(encrypt)s,
        coalesce(%(since)s::timestamptz, '0001-01-02Z'))
RETURNING c_id;

-- name: update
UPDATE pimail.t_mapping
SET c_newfrom = %(to)s, c_cc = %(cc)s, c_bcc = %(bcc)s, c_by_rule = %(by_rule)s,
    c_encrypt = %(encrypt)s, c_start = coalesce(%(since)s::timestamptz, '0001-01-02Z')
WHERE c_id = %(id)s;

-- name: delete
DELETE FROM pimail.t_mapping WHERE c_id = %s;

-- name: allocate_generation
SELECT nextval('pimail.ticket');

-- name: put_folder
-- A folder that is already in the mapping keeps its position: only its start can change.
INSERT INTO pimail.t_mapping_folder (c_mapping, c_folder, c_epoch, c_uidnext, c_start, c_by_date, c_generation)
VALUES (%(mapping)s, %(folder)s, %(epoch)s, %(uidnext)s, coalesce(%(start)s::timestamptz, '0001-01-02Z'),
        %(by_date)s, %(generation)s)
ON CONFLICT (c_mapping, c_folder) DO UPDATE SET c_start = excluded.c_start, c_by_date = excluded.c_by_date;

-- name: keep_folders
DELETE FROM pimail.t_mapping_folder WHERE c_mapping = %s AND c_folder <> ALL (%s);

-- name: unsent
SELECT count(*) FROM pimail.t_delivery
WHERE c_mapping = %s AND c_address = ANY (%s) AND c_state IN ('waiting', 'queued', 'refused');

-- name: archived_since
-- What v_covered would gain from an earlier start.
SELECT count(*), coalesce(sum(a.c_size), 0)::bigint
FROM pimail.t_archive a
JOIN pimail.t_identity i USING (c_id)
WHERE i.c_arrived >= coalesce(%(since)s::timestamptz, '0001-01-02Z') AND NOT i.c_restored
  AND %(mapping)s <> ALL (a.c_judged)
  AND a.c_id IN (SELECT c_identity FROM pimail.t_location WHERE c_folder = ANY (%(folders)s));

-- name: without_certificate
SELECT address FROM unnest(%s::text[]) address
WHERE NOT EXISTS (
    SELECT FROM pimail.find_recipient(address) WHERE c_certificate IS NOT NULL
);
