-- name: overview
-- Counting stops early, and the planner's estimate stands in for a large archive.
SELECT now(), current_setting('transaction_read_only')::boolean, pg_database_size(current_database()),
       CASE WHEN counted < %(exact)s THEN counted ELSE greatest(counted, (
           SELECT reltuples::bigint FROM pg_class WHERE oid = 'pimail.t_archive'::regclass
       )) END,
       counted < %(exact)s,
       (SELECT max(c_made) FROM pimail.t_backup WHERE c_made <= now()),
       EXISTS (SELECT FROM pimail.t_last_start WHERE c_once)
FROM (SELECT count(*) AS counted FROM (SELECT FROM pimail.t_archive LIMIT %(exact)s) first) archive;

-- name: daemons
SELECT c_host, c_pid, c_once, c_started, c_seen, c_read_queue, c_redirected_queue
FROM pimail.v_live_daemon ORDER BY c_id;

-- name: mailboxes
SELECT m.c_id, m.c_email, m.c_imap IS NOT NULL, h.c_checked, h.c_read, h.c_error, h.c_failing_since,
       CASE WHEN m.c_imap IS NULL THEN 0 ELSE coalesce(folders.backlog, 0) END,
       coalesce(jobs.pending, 0), coalesce(jobs.waiting, 0), coalesce(held.messages, 0),
       coalesce(outbox.queued, 0), coalesce(outbox.retrying, 0), outbox.oldest,
       (
           SELECT c_sent FROM pimail.t_redirected
           WHERE c_mailbox = m.c_id AND c_tried IS NOT NULL AND c_sent IS NOT NULL
           ORDER BY c_tried DESC LIMIT 1
       ),
       r.c_mailbox IS NOT NULL, r.c_stopped, r.c_error, r.c_failing_since, r.c_paused_until,
       coalesce(suppressed.messages, 0), suppressed.latest
FROM pimail.t_mailbox m
LEFT JOIN pimail.t_health h ON h.c_mailbox = m.c_id AND m.c_imap IS NOT NULL
LEFT JOIN pimail.t_relay r ON r.c_mailbox = m.c_id
LEFT JOIN (
    SELECT c_mailbox, sum(c_backlog)::bigint AS backlog
    FROM pimail.t_folder WHERE c_watched AND NOT c_gone GROUP BY 1
) folders ON folders.c_mailbox = m.c_id
LEFT JOIN (
    SELECT c_mailbox, count(*) - count(c_reason) AS pending, count(c_reason) AS waiting
    FROM pimail.t_job GROUP BY 1
) jobs ON jobs.c_mailbox = m.c_id
LEFT JOIN (
    SELECT c_mailbox, count(*) AS messages FROM pimail.t_archive WHERE c_held AND NOT c_dismissed GROUP BY 1
) held ON held.c_mailbox = m.c_id
LEFT JOIN (
    SELECT c_mailbox, count(*) AS queued, count(c_error) AS retrying, min(c_created) AS oldest
    FROM pimail.t_redirected WHERE c_sent IS NULL AND NOT c_signaled GROUP BY 1
) outbox ON outbox.c_mailbox = m.c_id
LEFT JOIN (
    SELECT c_oldfrom, count(DISTINCT c_archive) AS messages, max(c_archive) AS latest
    FROM pimail.t_suppression JOIN pimail.t_mapping ON c_id = c_mapping
    WHERE c_counted AND c_decided > now() - interval '1 day' GROUP BY 1
) suppressed ON suppressed.c_oldfrom = m.c_id
ORDER BY m.c_email;

-- name: paces
-- The same 25 hours and four fifths as the Reader's allowance.
SELECT m.c_id, m.c_daily_bytes * 4 / 5, sum(c_messages)::bigint, sum(c_bytes)::bigint,
       coalesce(sum(c_messages) FILTER (WHERE recent), 0)::bigint, min(c_hour) FILTER (WHERE recent)
FROM pimail.t_mailbox m
JOIN pimail.t_download d ON d.c_mailbox = m.c_id AND c_hour > now() - interval '25 hours'
CROSS JOIN LATERAL (SELECT c_hour > now() - interval '2 hours' AS recent) age
WHERE m.c_id = ANY (%s::integer[])
GROUP BY m.c_id HAVING sum(c_messages) > 0;

-- name: snags
-- Whatever is off the ordinary course, by kind, mailbox and folder or recipient. Each branch
-- reads a small table or a partial index, so that the time does not grow with the archive.
WITH uncertified AS (
    SELECT d.c_archive, d.c_address, d.c_changed
    FROM pimail.t_delivery d
    LEFT JOIN pimail.t_mapping m ON m.c_id = d.c_mapping
    LEFT JOIN pimail.find_recipient(d.c_address) r ON true
    WHERE d.c_state = 'waiting' AND r.c_certificate IS NULL AND (r.c_address IS NOT NULL OR m.c_encrypt)
), snag (kind, mailbox, item, since, reason, message) AS (
    SELECT 'folder_unreadable', c_mailbox, c_name, NULL::timestamptz, c_error, NULL::bigint
    FROM pimail.t_folder WHERE c_watched AND c_error IS NOT NULL
    UNION ALL
    SELECT CASE WHEN c_oversized THEN 'oversized' ELSE 'unfetchable' END,
           c_mailbox, c_name, c_since, c_reason, NULL
    FROM pimail.t_unread JOIN pimail.t_folder ON c_id = c_folder WHERE c_watched AND NOT c_gone
    UNION ALL
    SELECT CASE
        WHEN c_due IS NULL THEN 'set_aside'
        WHEN starts_with(c_reason, 'The scanner ') THEN 'scanner_down'
        ELSE 'waiting'
    END, c_mailbox, '', c_since, c_reason, c_archive
    FROM pimail.t_job j
    WHERE c_reason IS NOT NULL AND (
        c_due IS NULL OR NOT EXISTS (SELECT FROM uncertified WHERE c_archive = j.c_archive)
    )
    UNION ALL
    SELECT 'certificate_missing', c_mailbox, c_address, c_changed, '', c_archive
    FROM uncertified JOIN pimail.t_job USING (c_archive)
    UNION ALL
    SELECT CASE WHEN c_signaled THEN 'given_up' ELSE 'delayed' END,
           c_mailbox, '', c_created, c_error, c_archive
    FROM pimail.t_redirected
    WHERE c_sent IS NULL AND (c_signaled OR c_try > 0 AND c_created < now() - %(patience)s)
    UNION ALL
    SELECT 'bounced', (SELECT c_mailbox FROM pimail.t_archive WHERE c_id = c_archive),
           c_address, c_changed, c_reason, c_archive
    FROM pimail.t_delivery WHERE c_state = 'bounced' AND NOT c_dismissed
    UNION ALL
    SELECT 'unattributed_bounce', c_mailbox, '', c_reported, c_reason, c_archive
    FROM pimail.t_unattributed_bounce WHERE c_reported > now() - %(memory)s
    UNION ALL
    SELECT 'too_large', c_mailbox, '', c_created, '', c_archive
    FROM pimail.t_redirected WHERE c_notice AND c_created > now() - %(memory)s
    UNION ALL
    SELECT 'maybe_twice', c_mailbox, '', c_sent, '', c_archive
    FROM pimail.t_redirected WHERE c_uncertain > 0 AND c_sent > now() - %(memory)s
    UNION ALL
    SELECT 'purge_paused', c_id, '', NULL, '', NULL FROM pimail.t_mailbox WHERE c_purge_paused
)
SELECT kind, c_email, item, count(*), min(since),
       coalesce((array_agg(reason ORDER BY message DESC))[1], ''), max(message)
FROM snag JOIN pimail.t_mailbox ON c_id = mailbox
WHERE c_imap IS NOT NULL OR message IS NOT NULL OR kind = 'purge_paused'
GROUP BY 1, 2, 3 ORDER BY 2, 1, 3;
