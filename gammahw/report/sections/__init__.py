"""Parts of a page that several reports share."""
