-- name: lock_exclusively
SELECT pimail.lock_holds('purge', true), pimail.lock_holds('write', true);

-- name: insert
INSERT INTO pimail.t_standing_hold (c_name, c_query, c_day_starts) VALUES (%s, %s, %s) RETURNING c_id;

-- name: reset
-- Placing a query again covers what it matches now, released messages and renamed folders included.
WITH existing AS (
    UPDATE pimail.t_standing_hold SET c_needs_scan = true, c_folder_ids = '{}'
    WHERE c_name = %s AND c_query = %s RETURNING c_id
), exclusions AS (
    DELETE FROM pimail.t_hold_exclusion WHERE c_hold IN (SELECT c_id FROM existing)
)
SELECT c_id FROM existing;

-- name: delete
DELETE FROM pimail.t_standing_hold WHERE c_id = ANY (%s::integer[]);

-- name: list_all
SELECT c_id, c_name, c_query, c_since, c_error FROM pimail.t_standing_hold ORDER BY c_id;

-- name: list_due
SELECT c_id FROM pimail.t_standing_hold h
WHERE c_needs_scan OR c_error IS NOT NULL OR EXISTS (SELECT FROM pimail.t_hold_queue WHERE c_hold = h.c_id)
ORDER BY c_id;

-- name: lock_one
-- One evaluation at a time. This lock mode does not block the triggers that enqueue.
SELECT c_name, c_query, c_day_starts, c_folder_ids, c_needs_scan
FROM pimail.t_standing_hold WHERE c_id = %s FOR NO KEY UPDATE;

-- name: dequeue
WITH dequeued AS (
    DELETE FROM pimail.t_hold_queue WHERE c_hold = %(hold_id)s AND c_id = ANY (ARRAY(
        SELECT c_id FROM pimail.t_hold_queue WHERE c_hold = %(hold_id)s ORDER BY c_id LIMIT %(limit)s
    )) RETURNING c_archive
)
SELECT ARRAY(SELECT DISTINCT c_archive FROM dequeued);

-- name: list_excluded
SELECT ARRAY(SELECT c_archive FROM pimail.t_hold_exclusion WHERE c_hold = %s AND c_archive = ANY (%s::bigint[]));

-- name: list_unrepresented_copies
-- The others are preserved through their original, and are released with it.
SELECT ARRAY(
    SELECT c_id FROM pimail.t_archive a WHERE c_id = ANY (%(copy_ids)s::bigint[])
    AND NOT EXISTS (SELECT FROM pimail.t_legal_hold WHERE c_archive = a.c_copy_of AND c_name = %(name)s)
    AND NOT EXISTS (SELECT FROM pimail.t_hold_exclusion WHERE c_archive = a.c_copy_of AND c_hold = %(hold_id)s)
);

-- name: delete_undecided
DELETE FROM pimail.t_hold_undecided
WHERE c_hold = %(hold_id)s AND (%(ids)s::bigint[] IS NULL OR c_archive = ANY (%(ids)s::bigint[]));

-- name: insert_undecided
INSERT INTO pimail.t_hold_undecided (c_archive, c_hold)
SELECT c_id, %s FROM pimail.t_archive WHERE c_id = ANY (%s::bigint[]) ORDER BY c_id FOR KEY SHARE;

-- name: record_success
UPDATE pimail.t_standing_hold SET c_needs_scan = false, c_error = NULL, c_folder_ids = %(folder_ids)s
WHERE c_id = %(hold_id)s AND (c_needs_scan OR c_error IS NOT NULL OR c_folder_ids <> %(folder_ids)s::integer[]);

-- name: record_error
UPDATE pimail.t_standing_hold SET c_error = %(error)s
WHERE c_id = %(hold_id)s AND c_error IS DISTINCT FROM %(error)s;

-- name: list_folder_names
SELECT ARRAY(SELECT c_name FROM pimail.t_folder WHERE c_id = ANY (%s::integer[]) ORDER BY 1);

-- name: list_awaiting_index
SELECT ARRAY(
    SELECT DISTINCT c_archive FROM (
        SELECT c_archive FROM pimail.t_unindexed WHERE c_error IS NULL
        UNION ALL
        SELECT c_archive FROM pimail.t_file JOIN pimail.t_document ON c_id = c_document WHERE c_state = 'waiting'
    ) waiting
    WHERE %(ids)s::bigint[] IS NULL OR c_archive = ANY (%(ids)s::bigint[])
);
