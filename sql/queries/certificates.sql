-- name: on_file
SELECT r.c_address, 'encryption', CASE
    WHEN c.c_id IS NULL THEN 'missing'
    WHEN c.c_id = r.c_certificate THEN 'in use'
    WHEN c.c_not_after < now() THEN 'expired'
    WHEN c.c_not_before > now() THEN 'not yet valid'
    ELSE 'superseded'
END, r.c_oaep, c.c_der
FROM pimail.v_recipient r
LEFT JOIN pimail.t_certificate c USING (c_address)
UNION ALL
SELECT m.c_email, 'signing', CASE WHEN s.c_not_after < now() THEN 'expired' ELSE 'in use' END,
       false, s.c_certificates[1]
FROM pimail.t_signer s
JOIN pimail.t_mailbox m ON m.c_id = s.c_mailbox
ORDER BY 2, 1, 3, 5;

-- name: expiring
-- The end of the unbroken stretch that a recipient's certificates cover: a renewal silences the
-- warning only if it leaves no gap.
WITH covered AS (
    SELECT c_address, unnest(range_agg(tstzrange(c_not_before, c_not_after + '1 second'))) AS stretch
    FROM pimail.t_certificate GROUP BY c_address
), ending (address, use, not_after) AS (
    SELECT c_address, 'encryption', max(upper(stretch)) - interval '1 second'
    FROM covered WHERE lower(stretch) <= now() GROUP BY c_address
    UNION ALL
    SELECT m.c_email, 'signing', s.c_not_after
    FROM pimail.t_signer s JOIN pimail.t_mailbox m ON m.c_id = s.c_mailbox
)
SELECT address, use, not_after, not_after < now()
FROM ending WHERE not_after < now() + %(notice)s ORDER BY not_after, address;

-- name: add_recipient
INSERT INTO pimail.t_recipient (c_address) VALUES (%s) ON CONFLICT DO NOTHING;

-- name: add_certificate
INSERT INTO pimail.t_certificate (c_address, c_der, c_not_before, c_not_after)
VALUES (%s, %s, %s, %s) ON CONFLICT DO NOTHING;

-- name: choose_oaep
UPDATE pimail.t_recipient SET c_oaep = %s WHERE c_address = %s;

-- name: drop_certificate
DELETE FROM pimail.t_certificate WHERE c_address = %s AND c_der = %s;

-- name: drop_recipient
DELETE FROM pimail.t_recipient WHERE c_address = %s;

-- name: save_signer
INSERT INTO pimail.t_signer (c_mailbox, c_certificates, c_not_after, c_key) VALUES (%s, %s, %s, %s)
ON CONFLICT (c_mailbox) DO UPDATE
SET c_certificates = excluded.c_certificates, c_not_after = excluded.c_not_after, c_key = excluded.c_key;

-- name: unsent
SELECT count(*) FROM pimail.t_delivery d
LEFT JOIN pimail.t_mapping m ON m.c_id = d.c_mapping
CROSS JOIN pimail.find_recipient(d.c_address) r
WHERE r.c_address = %(address)s AND d.c_state IN ('waiting', 'queued', 'refused')
  AND NOT (%(only_optional)s AND m.c_encrypt IS TRUE);

-- name: find_recipient
SELECT c_address, c_der, c_oaep FROM pimail.find_recipient(%s);

-- name: canonicalize_recipient
SELECT pimail.canonicalize_recipient(%s);

-- name: list_aliases
-- The other records of the same inbox.
SELECT c_address FROM pimail.t_recipient
WHERE c_canonical_address = pimail.canonicalize_recipient(%(address)s) AND c_address <> %(address)s
ORDER BY c_address;

-- name: sender_to
SELECT b.c_email FROM pimail.t_mailbox b
JOIN pimail.t_relay r ON r.c_mailbox = b.c_id
ORDER BY EXISTS (
    SELECT FROM pimail.t_mapping, unnest(c_newfrom || c_cc || c_bcc) address
    WHERE c_oldfrom = b.c_id
      AND pimail.canonicalize_recipient(address) = pimail.canonicalize_recipient(%(address)s)
) DESC, b.c_id LIMIT 1;

-- name: owe_trial
-- Asked for by hand, and by no mapping. The new message's own job takes it to the Redactor.
INSERT INTO pimail.t_delivery (c_archive, c_request, c_address)
VALUES (%s, nextval('pimail.ticket'), %s);

-- name: is_mapped
SELECT EXISTS (
    SELECT FROM pimail.t_mapping, unnest(c_newfrom || c_cc || c_bcc) address, pimail.find_recipient(address) r
    WHERE r.c_address = %s
);
