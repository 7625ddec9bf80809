-- name: list_headers
-- A skeleton starts with the message's header. A message that has lost its skeleton still gets a date.
SELECT a.c_id, a.c_received, a.c_sent_at,
       ARRAY(SELECT c_arrived FROM pimail.t_location WHERE c_identity = a.c_id)
           || (SELECT c_arrived FROM pimail.t_identity WHERE c_id = a.c_id),
       coalesce((
           SELECT substring(c_bytes FOR %s) FROM pimail.t_skeleton WHERE c_archive = a.c_id AND c_variant = 0
       ), '')
FROM pimail.t_archive a WHERE a.c_id > %s ORDER BY a.c_id LIMIT %s;

-- name: get_prefix
SELECT substring(c_bytes FOR %s) FROM pimail.t_skeleton WHERE c_archive = %s AND c_variant = 0;

-- name: update_messages
UPDATE pimail.t_archive
SET c_date = date, c_dates = dates, c_coauthors = coauthors, c_bcc = bcc, c_addresses = addresses
FROM jsonb_to_recordset(%s::jsonb)
    m (id bigint, date timestamptz, dates timestamptz[], coauthors text[], bcc text[], addresses text[])
WHERE c_id = id;
