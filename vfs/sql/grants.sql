-- Lets the table's owner add the triggers. It gives no right to our tables.
GRANT EXECUTE ON FUNCTION sandbox_log_change() TO {{.Owner}};
DO $$
BEGIN
    IF NOT has_schema_privilege({{literal .Owner}}::regrole, current_schema(), 'USAGE') THEN
        GRANT USAGE ON SCHEMA {{.Schema}} TO {{.Owner}};
    END IF;
END
$$;
