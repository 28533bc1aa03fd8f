create table batches (batch int);
create table deliveries (file text, day date, arrived timestamp);
create table customers (id int primary key, name text, city text);
create table rates (region text, since date, rate decimal(9,6));
