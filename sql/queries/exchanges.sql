-- name: list_summaries
-- The time of archiving is on the same clock as a forward's. The server's arrival time, with an
-- hour of tolerance, keeps a backlog of old mail from counting as responses.
SELECT id, a.* FROM unnest(%b::bigint[]) id, LATERAL (
    SELECT lower(c_sender), c_subject, c_thread, least(c_received, c_arrived + interval '1 hour')
    FROM pimail.t_archive JOIN pimail.t_identity USING (c_id) WHERE c_id = id OFFSET 0
) a;

-- name: list_recent_forwards
-- c_sent is not used: it stays NULL while any one recipient is deferred or refused.
SELECT c_archive, min(c_created) FROM (
    SELECT c_archive, c_created FROM pimail.t_redirected
    WHERE c_mailbox = %s AND c_tried > now() - interval '5 days' ORDER BY c_tried DESC LIMIT %s
) recent GROUP BY 1 ORDER BY 2 DESC, 1 DESC;
