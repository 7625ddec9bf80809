-- Statements and the fragments that store/search.py builds them from. A name in braces stands
-- for a quoted value or another fragment. In a condition, `a` is the row of t_archive.

-- name: tune
-- Compiling a plan would take longer than running it.
SELECT set_config('jit', 'off', true), set_config('work_mem', '64MB', true);

-- name: all_ids
SELECT c_id FROM pimail.t_archive a WHERE c_copy_of IS NULL AND {condition} ORDER BY c_id;

-- name: all_copy_ids
SELECT c_id FROM pimail.t_archive a WHERE c_copy_of IS NOT NULL AND {condition} ORDER BY c_id;

-- name: pending_ids
SELECT c_archive FROM pimail.v_unindexed WHERE NOT c_unsupported;

-- name: page
SELECT c_id FROM pimail.t_archive a WHERE c_copy_of IS NULL AND {condition}
ORDER BY c_date DESC, c_id DESC LIMIT {limit};

-- name: page_among
-- Tests the candidates one by one, newest first, and stops when the page is full.
SELECT c_id FROM (
    SELECT a.* FROM pimail.t_archive a
    WHERE c_copy_of IS NULL AND {candidates} ORDER BY c_date DESC, c_id DESC LIMIT {at_most}
) a
WHERE {condition} ORDER BY c_date DESC, c_id DESC LIMIT {limit};

-- name: candidates
SELECT ARRAY(SELECT * FROM pimail.matching({words}::tsquery, {at_most}));

-- name: waiting
SELECT ARRAY(SELECT c_archive FROM pimail.t_unindexed LIMIT {at_most});

-- name: with_bcc
SELECT ARRAY(SELECT c_id FROM pimail.t_archive WHERE cardinality(c_bcc) > 0 LIMIT {at_most});

-- name: by_rank
SELECT c_archive FROM pimail.v_piece WHERE c_archive = ANY ({ids}::bigint[])
GROUP BY c_archive ORDER BY max(ts_rank(c_words, {words}::tsquery, 1)) DESC, c_archive DESC;

-- name: rows
SELECT a.c_id, a.c_date, m.c_email, coalesce(a.c_sender, ''),
       coalesce(a.c_sender_name, ''), a.c_subject, a.c_size, a.c_held,
       ARRAY(SELECT c_name FROM pimail.t_attachment WHERE c_archive = a.c_id ORDER BY c_position)
FROM unnest({ids}::bigint[]) WITH ORDINALITY page (id, place)
JOIN pimail.t_archive a ON a.c_id = page.id
JOIN pimail.t_mailbox m ON m.c_id = a.c_mailbox
ORDER BY place;

-- name: passages
-- For each message, the best piece of its own text and of the files that match, best first.
SELECT id, c_name, c_inside, score, c_text
FROM unnest({ids}::bigint[]) id, LATERAL (
    SELECT * FROM (
        SELECT DISTINCT ON (c_name, c_inside) c_name, c_inside, c_text,
               (SELECT count(*) FROM unnest({terms}::tsquery[]) term WHERE c_words @@ term) AS score
        FROM pimail.v_piece WHERE c_archive = id AND (c_name IS NULL OR {terms}::tsquery[] <> '{{}}')
        ORDER BY c_name, c_inside, score DESC, c_id
    ) best
    WHERE score > 0 OR c_name IS NULL ORDER BY score DESC, c_name NULLS FIRST LIMIT 10
) p;

-- name: always
true

-- name: never
false

-- name: both
AND

-- name: either
OR

-- name: unless
NOT ({})

-- name: older
(a.c_date, a.c_id) < ({date}, {id})

-- name: among
a.c_id = ANY ({ids}::bigint[])

-- name: words_by_index
a.c_id IN (SELECT * FROM pimail.matching({words}::tsquery))

-- name: words_by_reading
-- OFFSET keeps the planner from searching GIN again for each message.
EXISTS (
    SELECT FROM (SELECT c_words FROM pimail.v_piece WHERE c_archive = a.c_id OFFSET 0) p
    WHERE c_words @@ {words}::tsquery
)

-- name: literal_text
-- The index folds accents and separators, so the text decides. A piece's text has no header.
-- CASE keeps the regular expressions from running on messages that the index rules out.
CASE WHEN {indexed} THEN
    EXISTS (
        SELECT FROM unnest(
            ARRAY[a.c_subject, a.c_sender_name] || a.c_addresses
            || ARRAY(SELECT c_name FROM pimail.t_addressee WHERE c_archive = a.c_id)
            || ARRAY(SELECT c_name FROM pimail.t_attachment WHERE c_archive = a.c_id)
        ) header WHERE header ~ {pattern}
    ) OR EXISTS (
        SELECT FROM (SELECT c_words, c_text FROM pimail.v_piece WHERE c_archive = a.c_id OFFSET 0) p
        WHERE CASE WHEN c_words @@ {words}::tsquery THEN c_text ~ {pattern} END
    )
ELSE false END

-- name: address_from
(
    coalesce(a.c_sender, '') ~ {pattern} OR cardinality(a.c_coauthors) > 0
    AND EXISTS (SELECT FROM unnest(a.c_coauthors) address WHERE address ~ {pattern})
)

-- name: address_to
EXISTS (SELECT FROM unnest(a.c_to || a.c_cc || a.c_bcc) address WHERE address ~ {pattern})

-- name: address_cc
EXISTS (SELECT FROM unnest(a.c_cc) address WHERE address ~ {pattern})

-- name: address_bcc
EXISTS (SELECT FROM unnest(a.c_bcc) address WHERE address ~ {pattern})

-- name: address_with
EXISTS (SELECT FROM unnest(a.c_addresses) address WHERE address ~ {pattern})

-- name: if_has_domain
-- Far cheaper than a regular expression. c_addresses is canonical, so only an address that is not
-- in ASCII can spell the domain differently.
CASE WHEN strpos(array_to_string(a.c_addresses, ' '), {domain}) > 0
       OR octet_length(array_to_string(a.c_addresses, ' ')) > length(array_to_string(a.c_addresses, ' '))
THEN {condition} ELSE false END

-- name: name_bcc
-- Display names in Bcc are not stored.
false

-- name: name_from
coalesce(a.c_sender_name, '') ~ {pattern}

-- name: name_to
EXISTS (SELECT FROM pimail.t_addressee WHERE c_archive = a.c_id AND c_name ~ {pattern})

-- name: name_cc
EXISTS (SELECT FROM pimail.t_addressee WHERE c_archive = a.c_id AND c_cc AND c_name ~ {pattern})

-- name: subject
a.c_subject ~ {pattern}

-- name: filename
EXISTS (SELECT FROM pimail.t_attachment WHERE c_archive = a.c_id AND c_name ~ {pattern})

-- name: mailbox
a.c_mailbox = {value}

-- name: folder
EXISTS (
    SELECT FROM pimail.t_location
    WHERE c_identity = a.c_id AND c_folder = ANY ({value}::integer[])
)

-- name: for_all_folders
NOT EXISTS (SELECT FROM pimail.t_location candidate WHERE candidate.c_identity = a.c_id AND NOT {condition})

-- name: candidate_folder
candidate.c_folder = ANY ({value}::integer[])

-- name: folders
SELECT c_id, c_name FROM pimail.t_folder;

-- name: message_date
a.c_date

-- name: quantified_date
candidate_date

-- name: for_any_date
EXISTS (SELECT FROM unnest(a.c_dates) candidate_date WHERE {condition})

-- name: for_all_dates
NOT EXISTS (SELECT FROM unnest(a.c_dates) candidate_date WHERE NOT {condition})

-- name: after
{date} >= {value}

-- name: before
{date} < {value}

-- name: larger
a.c_size > {value}

-- name: smaller
a.c_size < {value}

-- name: id
a.c_id = {value}

-- name: message_id
coalesce(a.c_message_id, '') = {value}

-- name: has_attachment
EXISTS (SELECT FROM pimail.t_attachment WHERE c_archive = a.c_id)

-- name: is_held
a.c_held

-- name: is_queued
a.c_id IN (SELECT c_archive FROM pimail.t_unindexed)

-- name: is_unindexed
a.c_id IN (SELECT c_archive FROM pimail.v_unindexed)
