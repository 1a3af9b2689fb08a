-- By which rules a listing's words and tags were made. They come from packed columns, which SQL cannot read, so a
-- running server makes the older ones anew.
ALTER TABLE listings ADD COLUMN index_version integer NOT NULL DEFAULT 0;
CREATE INDEX listings_index_version ON listings (index_version, position);
