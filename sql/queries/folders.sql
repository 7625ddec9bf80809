-- name: lock
SELECT c_all_folders FROM pimail.t_mailbox WHERE c_id = %s FOR NO KEY UPDATE;

-- name: folders
SELECT f.c_id, f.c_name, f.c_role, f.c_watched,
       EXISTS (SELECT FROM pimail.t_mapping_folder WHERE c_folder = f.c_id),
       f.c_watched AND NOT m.c_all_folders, f.c_gone,
       f.c_epoch, f.c_uidvalidity, f.c_first_uidnext, f.c_backlog, f.c_error,
       f.c_choice, f.c_shared,
       NOT f.c_watched AND (m.c_all_folders OR f.c_choice IS NOT DISTINCT FROM 'excluded'),
       f.c_settled
FROM pimail.t_folder f
JOIN pimail.t_mailbox m ON m.c_id = f.c_mailbox
WHERE f.c_mailbox = %s AND NOT f.c_imported
ORDER BY f.c_name <> 'INBOX', f.c_name;

-- name: add
INSERT INTO pimail.t_folder (
    c_mailbox, c_name, c_role, c_shared, c_watched, c_epoch, c_uidvalidity, c_first_uidnext
)
VALUES (%s, %s, %s, %s, %s, %s, %s, %s);

-- name: describe
UPDATE pimail.t_folder SET c_name = %s, c_role = %s, c_shared = %s, c_gone = false WHERE c_id = %s;

-- name: set_watched
UPDATE pimail.t_folder SET c_watched = %s WHERE c_id = %s;

-- name: clear_choices
UPDATE pimail.t_folder SET c_choice = NULL WHERE c_mailbox = %s AND c_choice IS NOT NULL;

-- name: save_choices
-- A name that holds only subfolders gets a row too, so that its new subfolders are excluded.
INSERT INTO pimail.t_folder (c_mailbox, c_name, c_choice, c_watched, c_gone)
SELECT %s, name, choice, false, true FROM unnest(%s::text[], %s::text[]) c (name, choice)
ON CONFLICT (c_mailbox, c_name, c_imported) DO UPDATE SET c_choice = excluded.c_choice;

-- name: mark_gone
UPDATE pimail.t_folder SET c_gone = true, c_backlog = 0, c_error = NULL WHERE c_id = %s;

-- name: renumber
WITH renumbered AS (
    UPDATE pimail.t_folder
    SET c_epoch = c_epoch + 1, c_uidvalidity = %s, c_first_uidnext = %s, c_settled = '{}',
        c_absent_uids = '{}', c_excluded_uids = '{}'
    WHERE c_id = %s AND c_epoch = %s
    RETURNING c_id
)
DELETE FROM pimail.t_unread WHERE c_folder IN (SELECT c_id FROM renumbered);

-- name: imported
INSERT INTO pimail.t_folder (c_mailbox, c_name, c_imported, c_watched) VALUES (%s, %s, true, false)
ON CONFLICT (c_mailbox, c_name, c_imported) DO UPDATE SET c_imported = true
RETURNING c_id;
