"""One file for each public function, with its result."""
