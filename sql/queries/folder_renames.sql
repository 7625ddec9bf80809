-- name: record_mapped_names
UPDATE pimail.t_mapping_folder mf SET c_former_names = c_former_names || f.c_name
FROM pimail.t_folder f
WHERE f.c_id = mf.c_folder AND f.c_id = ANY (%s) AND f.c_name <> ALL (c_former_names);

-- name: delete_unused
DELETE FROM pimail.t_folder f
WHERE c_id = %s AND c_epoch = 0
  AND NOT EXISTS (SELECT FROM pimail.t_mapping_folder WHERE c_folder = f.c_id)
  AND NOT EXISTS (SELECT FROM pimail.t_location WHERE c_folder = f.c_id);

-- name: mark_replaced
UPDATE pimail.t_folder
SET c_name = %s, c_gone = true, c_watched = false, c_choice = NULL, c_backlog = 0, c_error = NULL
WHERE c_id = %s;

-- name: set_temporary_names
-- The unique constraint on c_name is checked for each row, and two names can be swapped.
UPDATE pimail.t_folder SET c_name = gen_random_uuid()::text WHERE c_id = ANY (%s);

-- name: set_name
UPDATE pimail.t_folder SET c_name = %s WHERE c_id = %s;

-- name: reserve_name
INSERT INTO pimail.t_folder (c_mailbox, c_name, c_choice, c_watched, c_gone)
VALUES (%s, %s, %s, false, true);

-- name: set_choice
UPDATE pimail.t_folder SET c_choice = %s, c_watched = %s WHERE c_id = %s;

-- name: list_reused_names
SELECT mf.c_mapping, mf.c_folder, f.c_id, f.c_name,
       NOT f.c_watched AND coalesce(f.c_choice = 'excluded', b.c_all_folders AND f.c_id = ANY (%s))
FROM pimail.t_mailbox b
JOIN pimail.t_mapping m ON m.c_oldfrom = b.c_id
JOIN pimail.t_mapping_folder mf ON mf.c_mapping = m.c_id
JOIN pimail.t_folder f ON f.c_mailbox = b.c_id AND f.c_name = ANY (mf.c_former_names)
WHERE b.c_id = %s AND NOT f.c_gone AND NOT f.c_imported
ORDER BY 1, 2, 3;

-- name: delete_mapped_name
UPDATE pimail.t_mapping_folder SET c_former_names = array_remove(c_former_names, %(name)s)
WHERE (c_mapping, c_folder) = (%(mapping)s, %(source)s);

-- name: map_new_folder
-- Epoch 0 precedes every location, so the folder is covered like one that was renumbered.
INSERT INTO pimail.t_mapping_folder (c_mapping, c_folder, c_epoch, c_uidnext, c_start, c_by_date, c_generation)
SELECT c_mapping, %(folder)s, 0, 1, c_start, c_by_date, c_generation
FROM pimail.t_mapping_folder WHERE (c_mapping, c_folder) = (%(mapping)s, %(source)s)
ON CONFLICT DO NOTHING;

-- name: map_known_folder
-- fill_position() sets the last position that was read. That of an unwatched folder is outdated,
-- so the start is the mailbox's last complete read: mail that arrived earlier is held.
INSERT INTO pimail.t_mapping_folder (c_mapping, c_folder, c_start, c_by_date, c_generation)
SELECT m.c_id, %(folder)s, coalesce(h.c_read, now()), false, nextval('pimail.ticket')
FROM pimail.t_mapping m LEFT JOIN pimail.t_health h ON h.c_mailbox = m.c_oldfrom
WHERE m.c_id = %(mapping)s
ON CONFLICT DO NOTHING;

-- name: watch_folder
UPDATE pimail.t_folder SET c_watched = true WHERE c_id = %(folder)s AND NOT c_watched;
