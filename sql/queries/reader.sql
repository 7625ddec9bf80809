-- A role for other programs. A name in braces is filled in by store/reader.py.

-- name: sees_more
-- No row when there is no such role.
SELECT pg_has_role(r.oid, current_user, 'MEMBER') OR EXISTS (
    SELECT FROM pg_class
    WHERE relnamespace = 'pimail'::regnamespace AND relkind = 'r'
      AND has_table_privilege(r.oid, oid, 'SELECT, INSERT, UPDATE, DELETE, TRUNCATE')
)
FROM pg_roles r WHERE rolname = %s;

-- name: create
CREATE ROLE {role} LOGIN;

-- name: grant
GRANT USAGE ON SCHEMA pimail TO {role};
GRANT SELECT ON pimail.v_message, pimail.v_attachment, pimail.v_attachment_text, pimail.v_contact
    TO {role};
GRANT EXECUTE ON FUNCTION pimail.eml TO {role};
SELECT pimail.update_grants();

-- name: revoke
REVOKE ALL ON ALL TABLES IN SCHEMA pimail FROM {role};
REVOKE ALL ON ALL FUNCTIONS IN SCHEMA pimail FROM {role};
REVOKE ALL ON SCHEMA pimail FROM {role};
