CREATE TABLE orders (id INTEGER PRIMARY KEY, title TEXT NOT NULL, address TEXT NOT NULL, status TEXT NOT NULL);
INSERT INTO orders VALUES
  (1, 'Middlemarch', '4 Mill Lane', 'open'),
  (2, 'Moby-Dick', '9 Quay Street', 'shipped'),
  (3, 'Persuasion', '2 Crescent Road', 'open');
